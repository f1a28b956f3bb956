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
#include "sources/postgres/capture/resume.h"

namespace tc::pgsource {

/// A reading that differs from the one before it.
struct CatalogUpdate {
  std::vector<SourceTable> tables;
  Layouts layouts;
  /// Leaves whose changes are still wanted, though what the last layout made of them is wrong.
  std::set<Oid> altered;
  /// Every column can be read from a binary stream.
  bool allows_binary = true;
};

/// The reading of one table's new leaves.
struct LeafLoad {
  SchemaPtr schema;
  /// With no other leaf.
  std::shared_ptr<const ChosenTable> table;
  std::uint64_t rows = 0;
  /// All zero if it failed.
  Arrival arrival;
  std::optional<Finding> hindrance;
};

/// Reads the catalog again and again, keeps our publication in step, and numbers the schemas.
/// Safe on any thread.
class CatalogWatch {
 public:
  /// The references must outlive the watch.
  CatalogWatch(Control& control, const Options& options, Role role, const Charset& charset, Resume resume,
               const PipelineState& stored);

  /// False if a lock was in the way, or DDL that ran meanwhile.
  bool try_refresh();
  /// Tries until a reading succeeds.
  void refresh(const std::stop_token& stop);
  /// Makes sure of a reading that sees all DDL up to that of a committed transaction.
  void see(Xid xid, const std::stop_token& stop);

  /// Whether the last reading does.
  [[nodiscard]] bool sees(Xid xid);

  [[nodiscard]] bool has_updates() const { return has_updates_; }
  /// Oldest first.
  [[nodiscard]] std::vector<CatalogUpdate> take_updates();
  /// Null if the table no longer has this schema.
  [[nodiscard]] std::shared_ptr<const ChosenTable> find(const Schema& schema);

  [[nodiscard]] bool has_new_leaves() const { return has_new_leaves_; }
  /// Those that were attached before `position`.
  [[nodiscard]] std::vector<LeafLoad> new_leaves(Lsn position);
  /// Takes the updates, the last of which shows what became of the loads. It takes none, and the rows are of
  /// no use, if one of those tables has changed meanwhile.
  [[nodiscard]] std::vector<CatalogUpdate> note_loads(const std::vector<LeafLoad>& loads);
  /// Of all tables, at the last reading.
  [[nodiscard]] std::int64_t leaves();

 private:
  struct Known {
    SourceTable reported;
    std::shared_ptr<const ChosenTable> table;
    /// Of the first reading that showed all of its new leaves.
    Lsn attached_by = 0;
    /// Until its digest changes, another reading would tell nothing new.
    bool is_settled = false;
  };

  /// Adds to `altered`.
  Known continue_table(pg::Connection& connection, const Catalog& catalog, const Known& known,
                       ChosenTable table, std::set<Oid>& altered);
  [[nodiscard]] std::set<pg::Digest> settled_digests() const;
  void read(pg::Connection& connection);
  void queue_update(std::set<Oid> altered);

  Control& control_;
  const Options& options_;
  Role role_;
  CatalogReader reader_;
  Resume resume_;

  // Only the holder of the control connection writes these, under the mutex.
  std::mutex mutex_;
  std::map<TableName, Known> known_;
  std::optional<Visibility> visibility_;
  SchemaNumber last_number_ = 0;
  /// Of the last reading that described all tables.
  std::uint64_t whole_horizon_ = 0;
  std::vector<CatalogUpdate> updates_;
  std::atomic<bool> has_updates_ = false;
  std::atomic<bool> has_new_leaves_ = false;
};

}  // namespace tc::pgsource
