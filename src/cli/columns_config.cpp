#include "cli/columns_config.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <regex>

namespace tc {
namespace {

using Action = ColumnRule::Action;

constexpr int kMostDigits = 38;

std::optional<ColumnRule> parse_rule(const std::string& given) {
  const std::string text = absl::AsciiStrToLower(absl::StripAsciiWhitespace(given));
  if (text == "omit") return ColumnRule{.action = Action::omit};
  if (text == "hash") return ColumnRule{.action = Action::hash};
  if (text == "text" || text == "string") return ColumnRule{.action = Action::text};
  if (text == "bigint" || text == "long") return ColumnRule{.action = Action::bigint};
  static const std::regex decimal(R"((?:decimal|numeric) ?\( ?(\d{1,2}) ?(?:, ?(\d{1,2}) ?)?\))");
  std::smatch match;
  if (!std::regex_match(text, match, decimal)) return std::nullopt;
  const ColumnRule rule{.action = Action::decimal,
                        .precision = std::stoi(match.str(1)),
                        .scale = match[2].matched ? std::stoi(match.str(2)) : 0};
  const bool is_sound = rule.precision > 0 && rule.precision <= kMostDigits && rule.scale <= rule.precision;
  return is_sound ? std::optional(rule) : std::nullopt;
}

}  // namespace

ColumnRules read_column_rules(const ConfigSection& source, Naming naming) {
  ColumnRules result;
  const ConfigSection section = source.section("columns");
  for (const std::string& key : section.keys()) {
    if (std::ranges::count(key, '.') < 2)
      throw section.error(key, "does not name a column",
                          "Write it as schema.table.column, as in public.customers.ssn.");
    const std::string pattern = plain_pattern(key, naming, section, key);
    if (std::ranges::contains(result.rules, pattern, &ColumnRule::pattern))
      throw section.error(key, "is given twice", "Remove one.");
    ColumnRule& rule = result.rules.emplace_back();
    section.read(key, rule, parse_rule,
                 "omit, hash, text, bigint, or a decimal of at most 38 digits such as decimal(18,2)");
    rule.pattern = pattern;
    rule.takes_any_case = naming == Naming::upper_case;
  }
  if (std::ranges::contains(result.rules, Action::hash, &ColumnRule::action))
    result.hash_key = source.required_text("hash_key", "${HASH_KEY}");
  return result;
}

}  // namespace tc
