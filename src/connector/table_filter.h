#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "connector/finding.h"
#include "model/schema.h"

namespace tc {

/// The user's choice of tables, as patterns over `schema.table`.
struct TableFilter {
  /// Empty means all.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  /// See `matches`. So `app.users` keeps out an Oracle table that was made as "users", too.
  bool excludes_any_case = false;

  [[nodiscard]] bool includes(const TableName& name) const;
  [[nodiscard]] bool excludes(const TableName& name) const;
  [[nodiscard]] bool chooses(const TableName& name) const { return includes(name) && !excludes(name); }
  /// Whether `include` has this table by its own name, with no wildcard.
  [[nodiscard]] bool names(const TableName& name) const;
};

/// `*` stands for any run of characters. The double quotes of SQL names may be written or left out.
/// With `any_case`, a pattern also matches the names that it would match if they were in upper case.
[[nodiscard]] bool matches(std::string_view pattern, const TableName& name, bool any_case = false);
/// A finding for each pattern that matches none of the source's tables. `fix` is for those of `include`.
[[nodiscard]] Findings unmatched_patterns(
    const TableFilter& filter, std::span<const TableName> tables,
    const char* fix = "Write it as schema.table, with the letters' case as the source has it.");
[[nodiscard]] inline bool has_wildcard(std::string_view pattern) { return pattern.contains('*'); }

}  // namespace tc
