#include "connector/masking/masker.h"

#include <format>
#include <mutex>
#include <nlohmann/json.hpp>
#include <ranges>

#include "connector/table_filter.h"
#include "io/log.h"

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
  recalled_.push_back({.identity = memory.at("table"),
                       .matched = memory.at("columns"),
                       .bequest = {.partitions = memory.value("partitions", std::set<std::string>()),
                                   .patterns = memory.value("names", Patterns())},
                       .database = memory.value("database", ""),
                       .name = {.schema = memory.value("schema", ""), .table = memory.value("name", "")},
                       .patterns = memory.value("last_names", Patterns())});
  Memory& last = recalled_.back();
  for (const std::string& pattern : last.matched | std::views::values) {
    // An older one has only the names in its patterns.
    if (!memory.contains("last_names")) last.patterns[pattern.substr(pattern.rfind('.') + 1)] = pattern;
  }
  lineage.resize(at);
}

const ColumnRule* Masker::successor_of(const std::string& pattern) const {
  const std::size_t dot = std::min(pattern.find('.'), pattern.size() - 1);
  const TableName as_name{.schema = pattern.substr(0, dot), .table = pattern.substr(dot + 1)};
  const ColumnRule* found = nullptr;
  for (const ColumnRule& rule : rules_.rules) {
    if (rule.pattern == pattern) return &rule;
    if (matches(rule.pattern, as_name, rule.takes_any_case)) found = stricter(found, rule);
  }
  return found;
}

bool Masker::holds(const std::string& pattern) const {
  return std::ranges::contains(rules_.rules, pattern, &ColumnRule::pattern);
}

Masker::Patterns Masker::hiding_patterns(const std::string& identity) const {
  if (!last_patterns_.contains(identity)) return {};
  Patterns hiding = last_patterns_.at(identity);
  std::erase_if(hiding, [&](const auto& entry) {
    const ColumnRule* rule = successor_of(entry.second);
    return rule == nullptr || !rule->hides();
  });
  return hiding;
}

void Masker::remember(std::span<const SourceTable> tables) {
  if (tables.empty()) return;
  const std::string& database = tables.front().database;
  const auto renew = [&](auto& patterns) {
    for (std::string& pattern : patterns | std::views::values) {
      if (const ColumnRule* rule = successor_of(pattern)) pattern = rule->pattern;
    }
  };
  std::map<TableName, Patterns> restored;
  for (Memory& memory : std::exchange(recalled_, {})) {
    renew(memory.matched);
    renew(memory.bequest.patterns);
    renew(memory.patterns);
    if (!database.empty() && !memory.database.empty() && memory.database != database) {
      restored[memory.name] = std::move(memory.patterns);
      continue;
    }
    matched_[memory.identity].merge(memory.matched);
    last_patterns_[memory.identity].merge(memory.patterns);
    if (!memory.bequest.partitions.empty()) bequests_[memory.identity] = std::move(memory.bequest);
  }
  for (const SourceTable& table : tables) {
    if (restored.contains(table.schema->name)) match(restored.at(table.schema->name), table);
  }
}

std::string Masker::match(const Patterns& patterns, const SourceTable& table) {
  auto& matched = matched_[table.identity];
  auto met = matched | std::views::values | std::ranges::to<std::set>();
  for (const auto* columns : {&table.schema->columns, &table.schema->computed}) {
    for (const Column& column : *columns) {
      const auto found = patterns.find(column.name);
      if (found == patterns.end() || !holds(found->second)) continue;
      met.insert(found->second);
      if (!matched.contains(column.id) || !holds(matched.at(column.id))) matched[column.id] = found->second;
    }
  }
  for (const std::string& pattern : patterns | std::views::values) {
    if (holds(pattern) && !has_wildcard(pattern) && !met.contains(pattern)) return pattern;
  }
  return {};
}

// It may take more for masked than is.
IsMasked Masker::is_masked() const {
  const auto heirs = std::make_shared<std::set<std::string>>();
  const auto matched = std::make_shared<std::set<std::pair<std::string, std::uint32_t>>>();
  std::set<std::pair<TableName, std::string>> names;
  for (const Memory& memory : recalled_) {
    heirs->insert_range(memory.bequest.partitions);
    for (const auto& [id, pattern] : memory.matched) {
      if (successor_of(pattern) != nullptr) matched->emplace(memory.identity, id);
    }
    for (const auto& [name, pattern] : memory.patterns) {
      if (successor_of(pattern) == nullptr) continue;
      names.emplace(memory.name, name);
      names.emplace(TableName{.table = memory.identity}, name);
    }
  }
  return [&rules = rules_.rules, mutex = std::make_shared<std::mutex>(), heirs, matched, names](
             const std::string& identity, const TableName& table, std::span<const std::string> partitions,
             const Column& column) {
    const std::scoped_lock lock(*mutex);
    const auto names_it = [&](const ColumnRule& rule) { return rule.names(table, column.name); };
    const auto had_it = [&](const std::string& partition) {
      return names.contains({{.table = partition}, column.name});
    };
    if (std::ranges::any_of(rules, names_it) || names.contains({table, column.name}) ||
        (!names.empty() && std::ranges::any_of(partitions, had_it)))
      matched->emplace(identity, column.id);
    const bool has_rule = heirs->contains(identity) || matched->contains({identity, column.id});
    if (has_rule) heirs->insert_range(partitions);
    return has_rule;
  };
}

std::vector<std::shared_ptr<const Mask>> Masker::mask_all(std::span<SourceTable> tables) {
  remember(tables);
  // A table comes after those that it takes rules from, whose columns may have new names.
  std::map<std::string, std::size_t> ancestors;
  for (const Bequest& bequest : bequests_ | std::views::values) {
    for (const std::string& heir : bequest.partitions) ++ancestors[heir];
  }
  for (const SourceTable& table : tables) {
    for (const std::string& child : table.children) ++ancestors[child];
  }
  auto order = std::views::iota(std::size_t{0}, tables.size()) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(order, {}, [&](std::size_t at) { return ancestors[tables[at].identity]; });

  std::vector<std::shared_ptr<const Mask>> masks(tables.size());
  std::map<std::string, Patterns> inherited;
  for (const std::size_t at : order) {
    SourceTable& table = tables[at];
    if (inherited.contains(table.identity)) match(inherited.at(table.identity), table);
    const std::optional<Finding> problem = ancestors[table.identity] > 0 ? inherit(table) : std::nullopt;
    if (!table.problem) table.problem = problem;
    masks[at] = mask(table);
    if (table.children.empty()) continue;
    const Patterns hiding = hiding_patterns(table.identity);
    for (const std::string& child : table.children) inherited[child].insert_range(hiding);
  }
  return masks;
}

std::optional<Finding> Masker::inherit(const SourceTable& table) {
  for (const Bequest& bequest : bequests_ | std::views::values) {
    if (!bequest.partitions.contains(table.identity)) continue;
    const std::string unmet = match(bequest.patterns, table);
    if (unmet.empty()) continue;
    return Finding{
        .cause = std::format("{} was a partition of a table to which the entry {} of source.columns "
                             "applies, and has no column of that name.",
                             table.schema->name.text(), unmet),
        .fix = "Give that column its name back, or add the table to source.exclude."};
  }
  return std::nullopt;
}

std::optional<Finding> Masker::adopt(const SourceTable& table) {
  std::optional<Finding> problem;
  for (const std::string& partition : table.partitions) {
    const Patterns hiding = hiding_patterns(partition);
    if (hiding.empty()) continue;
    const std::string unmet = match(hiding, table);
    if (unmet.empty()) continue;
    problem = {
        .cause = std::format(
            "The entry {} of source.columns applied to a partition of {}, which has no column of that name.",
            unmet, table.schema->name.text()),
        .fix = "Replace the entry with one for that table."};
  }
  return problem;
}

std::shared_ptr<const Mask> Masker::make_mask(const SourceTable& table) {
  const Schema& schema = *table.schema;
  problems_[schema.name] = adopt(table);
  auto& matched = matched_[table.identity];
  std::map<std::uint32_t, const ColumnRule*> chosen;
  for (const auto* columns : {&schema.columns, &schema.computed}) {
    for (const auto& [column, rule] : std::views::cartesian_product(*columns, rules_.rules)) {
      const auto known = matched.find(column.id);
      if (rule.names(schema.name, column.name) || (known != matched.end() && known->second == rule.pattern))
        chosen[column.id] = stricter(chosen[column.id], rule);
    }
  }
  std::erase_if(matched, [&](const auto& entry) {
    const auto& [id, pattern] = entry;
    if (holds(pattern)) return false;
    if (const Column* column = any_column(schema, id); column != nullptr && !chosen.contains(id)) {
      log::warning(
          std::format(
              "The column {} of {} now arrives as it is, since source.columns no longer has the entry {}.",
              column->name, schema.name.text(), pattern),
          {.table = schema.name.text()});
    }
    return true;
  });
  for (const auto& [id, rule] : chosen) matched[id] = rule->pattern;
  return std::make_shared<const Mask>(table.schema, chosen, rules_, goes_by_names(schema, matched));
}

std::string Masker::memory_text(const SourceTable& table, const Schema& schema) {
  const auto& matched = matched_[table.identity];
  Patterns patterns;
  for (const auto& [id, pattern] : matched) {
    if (const Column* column = any_column(schema, id)) patterns[column->name] = pattern;
  }
  last_patterns_[table.identity] = patterns;
  nlohmann::json memory{{"table", table.identity},    {"columns", matched},
                        {"database", table.database}, {"schema", schema.name.schema},
                        {"name", schema.name.table},  {"last_names", patterns}};
  if (!table.partitions.empty() || bequests_.contains(table.identity)) {
    Bequest& bequest = bequests_[table.identity];
    bequest.partitions.insert_range(table.partitions);
    for (const auto& [name, pattern] : patterns) bequest.patterns[name] = pattern;
    memory.update({{"partitions", bequest.partitions}, {"names", bequest.patterns}});
  }
  return memory.dump();
}

std::shared_ptr<const Mask> Masker::mask(SourceTable& table) {
  std::shared_ptr<const Mask>& mask = masks_[table.schema->name];
  if (!mask || mask->source() != table.schema) mask = make_mask(table);
  if (!table.problem) table.problem = problems_.at(table.schema->name);
  if (!table.problem) table.problem = mask->problem() ? mask->problem() : mistyped_rule(table);
  table.has_history = mask->shows_past() || table.doubted.empty();
  table.schema = mask->result();
  if (!matched_[table.identity].empty())
    table.lineage.append(kSeparator).append(memory_text(table, *mask->source()));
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
    if (std::ranges::any_of(matched_ | std::views::values, has_it)) continue;
    if (std::ranges::any_of(masks_ | std::views::keys, is_for)) {
      // Without any *, the table has the problem.
      const auto names_any = [&](const auto& mask) {
        const Schema& schema = *mask->source();
        return std::ranges::any_of(
            schema.columns, [&](const Column& column) { return rule.names(schema.name, column.name); });
      };
      if (!has_wildcard(rule.pattern) || has_wildcard(rule.pattern.substr(rule.pattern.rfind('.') + 1)) ||
          std::ranges::any_of(masks_ | std::views::values, names_any))
        continue;
      findings.push_back(
          {.cause = std::format("The entry {} of source.columns names no column.", rule.pattern),
           .fix = "Correct or remove it. Names are case-sensitive.",
           .is_warning = true});
      continue;
    }
    findings.push_back(
        {.cause =
             std::format("The entry {} of source.columns names no table that is replicated.", rule.pattern),
         .fix = "Correct or remove it. For a table that is yet to come, put a * in its name.",
         .is_warning = has_wildcard(rule.pattern)});
  }
  return findings;
}

}  // namespace tc
