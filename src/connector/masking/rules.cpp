#include "connector/masking/rules.h"

#include <algorithm>

namespace tc {

const ColumnRule* stricter(const ColumnRule* one, const ColumnRule& other) {
  return one == nullptr || other.action < one->action ? &other : one;
}

bool ColumnRules::holds(const std::string& pattern) const {
  return std::ranges::contains(rules, pattern, &ColumnRule::pattern);
}

bool ColumnRules::hides(const std::string& pattern) const {
  return std::ranges::any_of(rules,
                             [&](const ColumnRule& rule) { return rule.pattern == pattern && rule.hides(); });
}

const ColumnRule* ColumnRules::successor_of(const std::string& pattern) const {
  const std::size_t dot = std::min(pattern.find('.'), pattern.size() - 1);
  const TableName as_name{.schema = pattern.substr(0, dot), .table = pattern.substr(dot + 1)};
  const ColumnRule* found = nullptr;
  for (const ColumnRule& rule : rules) {
    if (rule.pattern == pattern) return &rule;
    if (matches(rule.pattern, as_name, rule.takes_any_case)) found = stricter(found, rule);
  }
  return found;
}

}  // namespace tc
