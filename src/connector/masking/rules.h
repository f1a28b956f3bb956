#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tc {

/// An entry of `source.columns`.
struct ColumnRule {
  enum class Action : std::uint8_t { omit, hash, text, bigint, decimal };

  /// Over `schema.table.column`, as for tables.
  std::string pattern;
  Action action = Action::omit;
  int precision = 0;
  int scale = 0;
};

struct ColumnRules {
  std::vector<ColumnRule> rules;
  std::string hash_key;
};

}  // namespace tc
