#pragma once

// The statements that apply sets of rows. Each must hit a known number of rows.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "connector/reduce.h"
#include "model/bounds.h"
#include "targets/postgres/row_set.h"
#include "targets/postgres/table.h"

namespace tc::pgtarget {

/// How a statement finds the table's rows. The planner must be held to it.
enum class Join : std::uint8_t {
  /// Through an index, one row at a time.
  lookups,
  /// In one pass through an index for all rows, which is a fifth faster.
  index_scan,
  /// By reading the whole table once.
  table_scan,
};

struct Statement {
  std::string sql;
  std::vector<pg::Parameter> parameters;
  /// None for a delete from a table that may lack rows.
  std::optional<std::int64_t> rows;
  Join join = Join::lookups;
};

class Statements {
 public:
  /// Both must outlive this.
  Statements(const Schema& schema, const TargetTable& table);

  [[nodiscard]] Statement insert(std::span<const Row> rows) const;
  [[nodiscard]] Statement update(std::span<const Row> rows) const;
  [[nodiscard]] Statement remove(std::span<const Row> keys) const;
  /// Removes `keys`, then inserts `rows` with the unchanged cells that `origins` had before.
  [[nodiscard]] Statement replace(std::span<const Row> keys, std::span<const Row> rows,
                                  std::span<const Row> origins) const;
  /// For a table without a key.
  [[nodiscard]] Statement remove_equal(std::span<const Row> rows, std::span<const std::int64_t> counts) const;

  /// It has no parameters, and may hit any number of rows.
  [[nodiscard]] std::string erase(const Bounds& bounds) const;
  /// Makes the index that `remove_equal` uses. Empty if no column can be hashed.
  [[nodiscard]] std::string create_row_index() const;
  /// With `rescues`, each row has `_tc_rescued` as one more cell.
  [[nodiscard]] std::string copy(bool freeze, bool rescues) const;
  /// An update can change anything at all.
  [[nodiscard]] bool has_updatable_columns() const { return !updatable_.empty(); }

 private:
  [[nodiscard]] std::optional<std::int64_t> to_delete(std::int64_t rows) const;
  [[nodiscard]] RowSet whole_rows(std::span<const Row> rows, Statement& statement) const;
  [[nodiscard]] std::string delete_sql(std::span<const Row> keys, Statement& statement) const;
  [[nodiscard]] std::string insert_sql(const RowSet& set) const;
  [[nodiscard]] std::string test(const Bounds::Condition& condition) const;
  [[nodiscard]] Join key_join() const;
  [[nodiscard]] std::string key_match(char alias, const RowSet& set, char prefix) const;
  [[nodiscard]] std::string value(const RowSet& set, std::size_t column, char old_alias) const;
  [[nodiscard]] std::string rescued_value(const RowSet& set, char old_alias) const;
  [[nodiscard]] std::string row_hash(const std::vector<std::string>& values) const;

  const Schema& schema_;
  const TargetTable& table_;
  // Indexes of columns.
  std::vector<std::size_t> all_;
  std::vector<std::size_t> insertable_;
  std::vector<std::size_t> updatable_;
  std::vector<std::size_t> hashable_;
};

}  // namespace tc::pgtarget
