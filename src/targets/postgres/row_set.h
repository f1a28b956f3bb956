#pragma once

#include <span>
#include <string>
#include <vector>

#include "clients/postgres/connection.h"
#include "targets/postgres/rescue.h"

namespace tc::pgtarget {

/// Rows as a subquery over array parameters, one a column. That takes no temporary table, so a statement
/// costs as little for one row as it does a row for many.
class RowSet {
 public:
  /// Appends to `parameters`. Both must outlive the set.
  RowSet(const Schema& schema, std::vector<pg::Parameter>& parameters)
      : schema_(schema), rescue_(schema), parameters_(parameters) {}

  /// Adds the outputs `<prefix><column>`, of each Kind's type. An unchanged cell is null there, and has
  /// its column's bit set in `unchanged`. One that must be rescued is its stand-in.
  /// All lists of rows in one set are equally long.
  void add(char prefix, std::span<const Row> rows, std::span<const std::size_t> columns);
  /// Adds `rescued`: the JSON for `_tc_rescued`, or null.
  void add_rescued(std::span<const Row> rows);
  void add_numbers(std::string_view name, std::span<const std::int64_t> numbers);

  [[nodiscard]] bool has_unchanged() const { return !with_unchanged_.empty(); }
  /// Whether it may have.
  [[nodiscard]] bool has_unchanged(std::size_t column) const;
  /// The parameter that an output comes from. It may lack the last nulls.
  [[nodiscard]] const std::string& array(std::string_view output) const;
  /// In parentheses.
  [[nodiscard]] std::string sql() const;

 private:
  void add_array(std::string_view name, Kind kind, std::string array);

  const Schema& schema_;
  Rescue rescue_;
  std::vector<pg::Parameter>& parameters_;
  /// Each output's name and array.
  std::vector<std::pair<std::string, std::string>> outputs_;
  /// By column. Empty if none has.
  std::vector<bool> with_unchanged_;
};

}  // namespace tc::pgtarget
