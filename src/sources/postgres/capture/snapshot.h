#pragma once

// An exact copy of one table, with no slot of its own: making one would wait for every open transaction of
// the server. The snapshot's list of transactions tells which of those in the log the rows already show.

#include <memory>
#include <mutex>
#include <set>

#include "clients/postgres/pool.h"
#include "connector/source.h"
#include "io/clock.h"
#include "sources/postgres/capture/parts.h"

namespace tc::pgsource {

class TableSnapshot : public Snapshot {
 public:
  /// As pg_current_snapshot() gives them.
  [[nodiscard]] virtual const std::string& transactions() const = 0;
};

/// The open transactions that have written to a table, for which a snapshot waits.
struct Writers {
  Duration patience{};
  /// The table was published before they wrote, so only a commit that is not yet visible matters.
  bool are_published = false;
  /// Found at the first try. Those that write later are not waited for.
  std::optional<std::string> xids;
};

/// Safe on any thread. Must outlive its snapshots.
class Snapshots {
 public:
  explicit Snapshots(CaptureParts parts);

  /// Of a whole table. It waits for new leaves to be loaded, so that the snapshot holds all loads or none.
  [[nodiscard]] std::unique_ptr<Snapshot> take(const SchemaPtr& schema, const std::stop_token& stop);
  [[nodiscard]] std::unique_ptr<TableSnapshot> take(const SchemaPtr& schema,
                                                    const std::shared_ptr<const ChosenTable>& table,
                                                    Writers& writers, const std::stop_token& stop);
  /// Ends the copies that DDL waits for, since the application's writes queue up behind that DDL.
  void give_way();

 private:
  class Reader;
  class Taken;

  CaptureParts parts_;
  pg::Pool pool_;
  std::mutex mutex_;
  /// The server processes that hold a lock for a copy.
  std::set<Oid> readers_;
};

}  // namespace tc::pgsource
