#include "connector/masking/masker.h"

#include <format>
#include <nlohmann/json.hpp>
#include <ranges>

#include "connector/table_filter.h"

namespace tc {
namespace {

/// Part of the state format.
constexpr std::string_view kSeparator = "\ncolumns ";

/// Of several, the one that shows the least holds.
const ColumnRule* stricter(const ColumnRule* one, const ColumnRule& other) {
  return one == nullptr || other.action < one->action ? &other : one;
}

/// Whether each masked column still has a name that its rule matches. If not, an old change may have a hidden
/// value under the name of a column that is shown.
bool goes_by_names(const Schema& schema, const std::map<std::uint32_t, std::string>& matched) {
  return std::ranges::all_of(matched, [&](const auto& entry) {
    const Column* column = find_column(schema.columns, entry.first);
    if (column == nullptr) column = find_column(schema.computed, entry.first);
    return column != nullptr && ColumnRule{.pattern = entry.second}.names(schema.name, column->name);
  });
}

}  // namespace

void Masker::recall(std::string& lineage) {
  const std::size_t at = lineage.find(kSeparator);
  if (at == std::string::npos) return;
  const auto memory = nlohmann::json::parse(lineage.substr(at + kSeparator.size()));
  matched_[memory.at("table")].merge(memory.at("columns").get<std::map<std::uint32_t, std::string>>());
  lineage.resize(at);
}

std::shared_ptr<const Mask> Masker::mask(SourceTable& table) {
  const Schema& schema = *table.schema;
  auto& matched = matched_[table.identity];
  std::shared_ptr<const Mask>& mask = masks_[schema.name];
  if (!mask || mask->source() != table.schema) {
    std::erase_if(matched, [&](const auto& entry) {
      return !std::ranges::contains(rules_.rules, entry.second, &ColumnRule::pattern);
    });
    std::map<std::uint32_t, const ColumnRule*> chosen;
    for (const auto* columns : {&schema.columns, &schema.computed}) {
      for (const auto& [column, rule] : std::views::cartesian_product(*columns, rules_.rules)) {
        const auto known = matched.find(column.id);
        if (rule.names(schema.name, column.name) || (known != matched.end() && known->second == rule.pattern))
          chosen[column.id] = stricter(chosen[column.id], rule);
      }
    }
    for (const auto& [id, rule] : chosen) matched[id] = rule->pattern;
    mask = std::make_shared<const Mask>(table.schema, chosen, rules_, goes_by_names(schema, matched));
  }
  if (!table.problem) table.problem = mask->problem() ? mask->problem() : mistyped_rule(table);
  table.has_history = mask->shows_past();
  table.schema = mask->result();
  if (!matched.empty())
    table.lineage.append(kSeparator)
        .append(nlohmann::json{{"table", table.identity}, {"columns", matched}}.dump());
  return mask;
}

std::optional<Finding> Masker::mistyped_rule(const SourceTable& table) const {
  const Schema& schema = *table.schema;
  for (const ColumnRule& rule : rules_.rules) {
    const auto is_its = [&](const Column& column) { return rule.names(schema.name, column.name); };
    if (has_wildcard(rule.pattern) ||
        !matches(rule.pattern.substr(0, rule.pattern.rfind('.')), schema.name) ||
        std::ranges::contains(matched_.at(table.identity) | std::views::values, rule.pattern) ||
        std::ranges::any_of(schema.columns, is_its)) {
      continue;
    }
    return Finding{.cause = std::format("The entry {} of source.columns names no column of {}.", rule.pattern,
                                        schema.name.text()),
                   .fix = "Correct or remove it. Names are case-sensitive."};
  }
  return std::nullopt;
}

Findings Masker::unused_rules() const {
  Findings findings;
  for (const ColumnRule& rule : rules_.rules) {
    const auto is_for = [&](const TableName& table) {
      return matches(rule.pattern.substr(0, rule.pattern.rfind('.')), table);
    };
    const auto has_it = [&](const auto& columns) {
      return std::ranges::contains(columns | std::views::values, rule.pattern);
    };
    if (std::ranges::any_of(masks_ | std::views::keys, is_for) ||
        std::ranges::any_of(matched_ | std::views::values, has_it))
      continue;
    findings.push_back(
        {.cause =
             std::format("The entry {} of source.columns names no table that is replicated.", rule.pattern),
         .fix = "Correct or remove it. For a table that is yet to come, put a * in its name.",
         .is_warning = has_wildcard(rule.pattern)});
  }
  return findings;
}

}  // namespace tc
