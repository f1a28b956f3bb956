#include "connector/table_filter.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fnmatch.h>

#include <algorithm>

namespace tc {

bool matches(std::string_view pattern, const TableName& name, bool any_case) {
  if (any_case && matches(pattern, {absl::AsciiStrToUpper(name.schema), absl::AsciiStrToUpper(name.table)}))
    return true;
  // Thousands of tables may each be named, so most pairs must be told apart quickly.
  if (!pattern.contains('*') && !pattern.contains('"') && !pattern.ends_with(name.table)) return false;
  const std::string text = name.text();
  const std::string glob = absl::StrReplaceAll(pattern, {{"\\", "\\\\"}, {"[", "\\["}, {"?", "\\?"}});
  const auto fits = [&](const std::string& form) { return ::fnmatch(form.c_str(), text.c_str(), 0) == 0; };
  return fits(glob) || (glob.contains('"') && fits(absl::StrReplaceAll(glob, {{"\"\"", "\""}, {"\"", ""}})));
}

bool TableFilter::includes(const TableName& name) const {
  return include.empty() || std::ranges::any_of(include, [&](const auto& p) { return matches(p, name); });
}

bool TableFilter::excludes(const TableName& name) const {
  return std::ranges::any_of(exclude, [&](const auto& p) { return matches(p, name, excludes_any_case); });
}

bool TableFilter::names(const TableName& name) const {
  return std::ranges::any_of(include, [&](const auto& p) { return !has_wildcard(p) && matches(p, name); });
}

Findings unmatched_patterns(const TableFilter& filter, std::span<const TableName> tables, const char* fix) {
  Findings findings;
  for (const std::string& pattern : filter.include) {
    if (std::ranges::any_of(tables, [&](const TableName& name) { return matches(pattern, name); })) continue;
    findings.push_back({.cause = "No table of the source matches " + pattern + '.',
                        .fix = fix,
                        .is_warning = has_wildcard(pattern)});
  }
  for (const std::string& pattern : filter.exclude) {
    const auto is_named = [&](const TableName& name) {
      return matches(pattern, name, filter.excludes_any_case);
    };
    if (std::ranges::any_of(tables, is_named)) continue;
    findings.push_back({.cause = "The pattern " + pattern + " of source.exclude keeps no table out.",
                        .fix = "Correct it, unless it is for tables that are yet to come.",
                        .is_warning = true});
  }
  return findings;
}

}  // namespace tc
