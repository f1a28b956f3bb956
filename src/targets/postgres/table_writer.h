#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "targets/postgres/statements.h"

namespace tc::pgtarget {

/// Writes one table on one connection, in the caller's transaction. A failure may show only when the
/// connection is drained. One that concerns this table is a TableError.
class TableWriter {
 public:
  /// `connection` and `rescued_values`, to which it adds, must outlive the writer. `may_index` allows it to
  /// add an index of its own to the table.
  TableWriter(pg::Connection& connection, SchemaPtr schema, TargetTable table, bool may_index,
              std::atomic<std::uint64_t>& rescued_values);
  TableWriter(const TableWriter&) = delete;
  TableWriter& operator=(const TableWriter&) = delete;

  [[nodiscard]] const TargetTable& table() const { return table_; }
  /// Whether `load` can take columns in their native form.
  [[nodiscard]] bool takes_native() const;
  /// Adds a run of packed rows, with native columns if it takes them. The connection is busy until
  /// `end_load`. `freeze` is for a table that this transaction made.
  void load(std::string_view rows, bool freeze);
  void end_load();

  /// Applies a run of records. A row that is not where the log says it is fails, but see NetChanges.
  void apply(std::string_view records);

 private:
  void apply(NetChanges net);
  void erase(const Bounds& bounds);
  void apply_keyed(NetChanges& net);
  void delete_keyless(const NetChanges& net);
  void insert(std::span<const Row> rows);
  /// Counts the cells that must be rescued, and makes room for them. False if there are none.
  bool prepare_to_rescue(std::span<const Row> rows);
  void add_rescued_column();
  /// Goes on with the COPY that is under way, if that can take the rows.
  void copy(std::span<const Row> rows, bool rescues, bool freeze);
  void begin_copy(bool freeze, bool rescues);
  void send(const Statement& statement);
  [[nodiscard]] bool takes_cells() const;

  pg::Connection& connection_;
  SchemaPtr schema_;
  TargetTable table_;
  Statements statements_;
  Rescue rescue_;
  bool may_index_;
  std::atomic<std::uint64_t>& rescued_values_;
  bool is_copying_ = false;
  /// The COPY has the column `_tc_rescued`.
  bool copies_rescued_ = false;
};

}  // namespace tc::pgtarget
