#include "connector/masking/masker.h"

#include <format>
#include <mutex>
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

/// Among the generated ones too. Null if it is gone.
const Column* any_column(const Schema& schema, std::uint32_t id) {
  const Column* column = find_column(schema.columns, id);
  return column != nullptr ? column : find_column(schema.computed, id);
}

bool names_table(const ColumnRule& rule, const TableName& table) {
  return matches(rule.pattern.substr(0, rule.pattern.rfind('.')), table);
}

/// Whether each masked column still has a name that its rule matches. If not, an old change may have a hidden
/// value under the name of a column that is shown.
bool goes_by_names(const Schema& schema, const std::map<std::uint32_t, std::string>& matched) {
  return std::ranges::all_of(matched, [&](const auto& entry) {
    const Column* column = any_column(schema, entry.first);
    return column != nullptr && ColumnRule{.pattern = entry.second}.names(schema.name, column->name);
  });
}

}  // namespace

void Masker::recall(std::string& lineage) {
  const std::size_t at = lineage.find(kSeparator);
  if (at == std::string::npos) return;
  const auto memory = nlohmann::json::parse(lineage.substr(at + kSeparator.size()));
  matched_[memory.at("table")].merge(memory.at("columns").get<std::map<std::uint32_t, std::string>>());
  if (memory.contains("partitions"))
    bequests_[memory.at("table")] = {.partitions = memory.at("partitions"), .patterns = memory.at("names")};
  lineage.resize(at);
}

IsMasked Masker::is_masked() const {
  const auto heirs = std::make_shared<std::set<std::string>>();
  for (const Bequest& bequest : bequests_ | std::views::values) heirs->insert_range(bequest.partitions);
  return [&rules = rules_.rules, mutex = std::make_shared<std::mutex>(), heirs,
          matched = std::make_shared<decltype(matched_)>(matched_)](
             const std::string& identity, const TableName& table, std::span<const std::string> partitions,
             const Column& column) {
    const std::scoped_lock lock(*mutex);
    auto& known = (*matched)[identity];
    for (const ColumnRule& rule : rules) {
      if (rule.names(table, column.name)) known[column.id] = rule.pattern;
    }
    const bool has_rule = heirs->contains(identity) ||
                          (known.contains(column.id) &&
                           std::ranges::contains(rules, known.at(column.id), &ColumnRule::pattern));
    if (has_rule) heirs->insert_range(partitions);
    return has_rule;
  };
}

std::vector<std::shared_ptr<const Mask>> Masker::mask_all(std::span<SourceTable> tables) {
  std::vector<std::shared_ptr<const Mask>> masks(tables.size());
  // A former partition comes after its table, whose columns may have new names.
  for (const auto [table, made] : std::views::zip(tables, masks)) {
    if (bequest_for(table) == nullptr) made = mask(table);
  }
  for (const auto [table, made] : std::views::zip(tables, masks)) {
    if (made) continue;
    const std::optional<Finding> problem = inherit(*bequest_for(table), table);
    if (!table.problem) table.problem = problem;
    made = mask(table);
  }
  return masks;
}

const Masker::Bequest* Masker::bequest_for(const SourceTable& table) const {
  const auto all = bequests_ | std::views::values;
  const auto found = std::ranges::find_if(
      all, [&](const Bequest& bequest) { return bequest.partitions.contains(table.identity); });
  return found == all.end() ? nullptr : &*found;
}

std::optional<Finding> Masker::inherit(const Bequest& bequest, const SourceTable& table) {
  auto& matched = matched_[table.identity];
  for (const auto* columns : {&table.schema->columns, &table.schema->computed}) {
    for (const Column& column : *columns) {
      if (bequest.patterns.contains(column.name))
        matched.emplace(column.id, bequest.patterns.at(column.name));
    }
  }
  for (const std::string& pattern : bequest.patterns | std::views::values) {
    if (std::ranges::contains(matched | std::views::values, pattern) ||
        !std::ranges::contains(rules_.rules, pattern, &ColumnRule::pattern) || has_wildcard(pattern))
      continue;
    return Finding{
        .cause = std::format("{} was a partition of a table to which the entry {} of source.columns "
                             "applies, and has no column of that name.",
                             table.schema->name.text(), pattern),
        .fix = "Give that column its name back, or add the table to source.exclude."};
  }
  return std::nullopt;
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
  table.has_history = mask->shows_past() || table.doubted.empty();
  table.schema = mask->result();
  if (matched.empty()) return mask;
  nlohmann::json memory{{"table", table.identity}, {"columns", matched}};
  if (!table.partitions.empty() || bequests_.contains(table.identity)) {
    Bequest& bequest = bequests_[table.identity];
    bequest.partitions.insert_range(table.partitions);
    for (const auto& [id, pattern] : matched) {
      if (const Column* column = any_column(schema, id)) bequest.patterns[column->name] = pattern;
    }
    memory.update({{"partitions", bequest.partitions}, {"names", bequest.patterns}});
  }
  table.lineage.append(kSeparator).append(memory.dump());
  return mask;
}

std::optional<Finding> Masker::mistyped_rule(const SourceTable& table) const {
  const Schema& schema = *table.schema;
  for (const ColumnRule& rule : rules_.rules) {
    const auto is_its = [&](const Column& column) { return rule.names(schema.name, column.name); };
    if (has_wildcard(rule.pattern) || !names_table(rule, schema.name) ||
        std::ranges::contains(matched_.at(table.identity) | std::views::values, rule.pattern) ||
        std::ranges::any_of(schema.columns, is_its)) {
      continue;
    }
    return Finding{.cause = std::format("The entry {} of source.columns names no column of {}.", rule.pattern,
                                        schema.name.text()),
                   .fix =
                       "Correct or remove it. Names are case-sensitive. For a column that is yet to come, "
                       "put a * in its name."};
  }
  return std::nullopt;
}

Findings Masker::unused_rules() const {
  Findings findings;
  for (const ColumnRule& rule : rules_.rules) {
    const auto is_for = [&](const TableName& table) { return names_table(rule, table); };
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
