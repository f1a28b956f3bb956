#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/schema.h"

namespace tc {

/// The user's choice of tables, as patterns over `schema.table`.
struct TableFilter {
  /// Empty means all.
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  [[nodiscard]] bool includes(const TableName& name) const;
  [[nodiscard]] bool excludes(const TableName& name) const;
  /// Whether `include` has this table by its own name, with no wildcard.
  [[nodiscard]] bool names(const TableName& name) const;
};

/// `*` stands for any run of characters. The double quotes of SQL names may be written or left out.
[[nodiscard]] bool matches(std::string_view pattern, const TableName& name);
[[nodiscard]] inline bool has_wildcard(std::string_view pattern) { return pattern.contains('*'); }

}  // namespace tc
