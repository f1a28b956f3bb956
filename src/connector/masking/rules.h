#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "connector/table_filter.h"

namespace tc {

/// An entry of `source.columns`.
struct ColumnRule {
  enum class Action : std::uint8_t { omit, hash, text, bigint, decimal };

  /// Over `schema.table.column`, as for tables.
  std::string pattern;
  Action action = Action::omit;
  int precision = 0;
  int scale = 0;
  /// See `matches`.
  bool takes_any_case = false;

  [[nodiscard]] bool hides() const { return action <= Action::hash; }
  [[nodiscard]] bool names(const TableName& table, std::string_view column) const {
    return matches(pattern,
                   {.schema = table.schema, .table = std::string(table.table).append(".").append(column)},
                   takes_any_case);
  }
};

/// Of several, the one that shows the least holds. `one` may be null.
[[nodiscard]] const ColumnRule* stricter(const ColumnRule* one, const ColumnRule& other);

struct ColumnRules {
  std::vector<ColumnRule> rules;
  std::string hash_key;

  /// Whether a rule has just this pattern.
  [[nodiscard]] bool holds(const std::string& pattern) const;
  /// And omits or hashes.
  [[nodiscard]] bool hides(const std::string& pattern) const;
  /// The rule that now stands for one of an earlier start: the same, or one that covers it. Else null.
  [[nodiscard]] const ColumnRule* successor_of(const std::string& pattern) const;
};

}  // namespace tc
