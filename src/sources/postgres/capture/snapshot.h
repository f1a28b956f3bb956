#pragma once

// An exact copy of one table, with no slot of its own: making one would wait for every open transaction of
// the server. The snapshot's list of transactions tells which of those in the log the rows already show.

#include <memory>
#include <mutex>
#include <set>

#include "clients/postgres/pool.h"
#include "sources/postgres/capture/log_follower.h"

namespace tc::pgsource {

/// Safe on any thread. Must outlive its snapshots.
class Snapshots {
 public:
  explicit Snapshots(CaptureParts parts);

  [[nodiscard]] std::unique_ptr<Snapshot> take(const SchemaPtr& schema, std::stop_token stop);
  /// Ends the copies that DDL waits for, since the application's writes queue up behind that DDL.
  void give_way();

 private:
  class Reader;
  class TableSnapshot;

  CaptureParts parts_;
  pg::Pool pool_;
  std::mutex mutex_;
  /// The server processes that hold a lock for a copy.
  std::set<Oid> readers_;
};

}  // namespace tc::pgsource
