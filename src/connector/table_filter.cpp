#include "connector/table_filter.h"

#include <absl/strings/str_replace.h>
#include <fnmatch.h>

#include <algorithm>

namespace tc {

bool matches(std::string_view pattern, const TableName& name) {
  const std::string text = name.text();
  const std::string glob = absl::StrReplaceAll(pattern, {{"\\", "\\\\"}, {"[", "\\["}, {"?", "\\?"}});
  const auto fits = [&](const std::string& form) { return ::fnmatch(form.c_str(), text.c_str(), 0) == 0; };
  return fits(glob) || (glob.contains('"') && fits(absl::StrReplaceAll(glob, {{"\"\"", "\""}, {"\"", ""}})));
}

bool TableFilter::includes(const TableName& name) const {
  return include.empty() || std::ranges::any_of(include, [&](const auto& p) { return matches(p, name); });
}

bool TableFilter::excludes(const TableName& name) const {
  return std::ranges::any_of(exclude, [&](const auto& p) { return matches(p, name); });
}

bool TableFilter::names(const TableName& name) const {
  return std::ranges::any_of(include, [&](const auto& p) { return !has_wildcard(p) && matches(p, name); });
}

}  // namespace tc
