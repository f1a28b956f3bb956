#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "connector/source.h"
#include "sources/postgres/capture/catalog.h"
#include "sources/postgres/capture/control.h"

namespace tc::pgsource {

/// A reading that differs from the one before it.
struct CatalogUpdate {
  std::vector<SourceTable> tables;
  Layouts layouts;
  /// Leaves whose table goes on with no new copy. What was made of their changes by the last layout is wrong.
  std::set<Oid> altered;
  /// Every column can be read from a binary stream.
  bool allows_binary = true;
};

/// Reads the catalog again and again, keeps our publication in step, and numbers the schemas.
/// Safe on any thread.
class CatalogWatch {
 public:
  /// The references must outlive the watch.
  CatalogWatch(Control& control, const Options& options, const Charset& charset,
               std::string publication_stamp, const std::vector<TableRecord>& stored);

  /// False if a lock was in the way, or DDL that ran meanwhile.
  bool try_refresh();
  /// Tries until a reading succeeds.
  void refresh(const std::stop_token& stop);
  /// Makes sure of a reading that sees all DDL up to that of a committed transaction.
  void see(Xid xid, const std::stop_token& stop);

  [[nodiscard]] bool has_updates() const { return has_updates_; }
  /// Oldest first.
  [[nodiscard]] std::vector<CatalogUpdate> take_updates();
  /// Null if the table no longer has this schema.
  [[nodiscard]] std::shared_ptr<const ChosenTable> find(const Schema& schema);

 private:
  struct Known {
    SourceTable reported;
    std::shared_ptr<const ChosenTable> table;
  };

  void read(pg::Connection& connection);
  void queue_update(std::set<Oid> altered);
  [[nodiscard]] bool sees(Xid xid);

  Control& control_;
  const Options& options_;
  CatalogReader reader_;
  std::string publication_stamp_;

  // Only the holder of the control connection writes these, under the mutex.
  std::mutex mutex_;
  std::map<TableName, Known> known_;
  std::optional<Visibility> visibility_;
  SchemaNumber last_number_ = 0;
  std::vector<CatalogUpdate> updates_;
  std::atomic<bool> has_updates_ = false;
};

}  // namespace tc::pgsource
