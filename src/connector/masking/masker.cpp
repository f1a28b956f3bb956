#include "connector/masking/masker.h"

#include <format>
#include <ranges>

#include "connector/masking/concealment.h"
#include "connector/table_filter.h"
#include "io/log.h"

namespace tc {
namespace {

std::string table_pattern(const ColumnRule& rule) { return rule.pattern.substr(0, rule.pattern.rfind('.')); }

bool names_table(const ColumnRule& rule, const TableName& table) {
  return matches(table_pattern(rule), table, rule.takes_any_case);
}

Finding without_table(const ColumnRule& rule) {
  return {
      .cause = std::format("The entry {} of source.columns names no table that is replicated.", rule.pattern),
      .fix = "Correct or remove it. For a table that is yet to come, put a * in its name.",
      .is_warning = has_wildcard(table_pattern(rule))};
}

}  // namespace

void Masker::recall(TableRecord& record, Position checkpoint) {
  std::optional<StoredMaskMemory> stored = StoredMaskMemory::take_from(record.lineage);
  if (!stored) return;
  const auto renew = [&](auto& patterns) {
    for (std::string& pattern : patterns | std::views::values) {
      if (const ColumnRule* rule = rules_.successor_of(pattern)) pattern = rule->pattern;
    }
  };
  renew(stored->memory.matched);
  renew(stored->memory.last_names);
  renew(stored->memory.bequest.patterns);
  renew(stored->memory.bequest.suspects);
  renew(stored->memory.suspects);
  renew(stored->memory.suspect_names);
  stored->memory.ever_matched.insert_range(stored->memory.matched | std::views::keys);
  std::erase_if(stored->memory.hidden_until, [&](const auto& entry) {
    if (checkpoint < Position::parse(entry.second)) return false;
    stored->memory.matched.erase(entry.first);
    return true;
  });
  if (!record.definition.empty()) {
    stored->memory.known_names.insert_range(Schema::parse(record.name, record.definition).columns |
                                            std::views::transform(&Column::name));
  }
  recalled_.push_back(std::move(*stored));
}

bool Masker::has_lost_rule() const {
  return std::ranges::any_of(recalled_, [&](const StoredMaskMemory& stored) {
    return std::ranges::any_of(stored.memory.matched,
                               [&](const auto& entry) { return !rules_.holds(entry.second); });
  });
}

bool Masker::may_hide() const {
  return !rules_.rules.empty() ||
         std::ranges::any_of(recalled_, [](const auto& stored) { return !stored.memory.matched.empty(); });
}

void Masker::remember(std::span<const SourceTable> tables) {
  if (tables.empty()) return;
  const std::string& database = tables.front().database;
  std::map<TableName, MaskMemory> restored;
  for (StoredMaskMemory& stored : std::exchange(recalled_, {})) {
    if (!database.empty() && !stored.database.empty() && stored.database != database) {
      restored[stored.name] = std::move(stored.memory);
    } else {
      memories_[stored.identity].merge(std::move(stored.memory));
    }
  }
  for (const SourceTable& table : tables) {
    if (restored.contains(table.schema->name)) carry_over(restored.at(table.schema->name), table);
    if (!memories_.contains(table.identity) && memories_.contains(table.former_identity))
      carry_over(memories_.at(table.former_identity), table);
  }
}

void Masker::carry_over(const MaskMemory& former, const SourceTable& table) {
  match(former.last_names, table);
  suspect(former.suspect_names, table);
  const Schema& schema = *table.schema;
  Patterns guarded = former.last_names;
  guarded.insert_range(former.suspect_names);
  for (const auto& [name, pattern] : guarded) {
    if (!rules_.hides(pattern) || std::ranges::contains(schema.computed, name, &Column::name)) continue;
    // Columns are added at the end. So one of this name may be new, if an unknown one stands before it.
    const auto namesake = std::ranges::find(schema.columns, name, &Column::name);
    if (namesake != schema.columns.end() && former.known_names.empty()) continue;
    for (const Column& column : std::ranges::subrange(schema.columns.begin(), namesake)) {
      if (!former.known_names.contains(column.name) && !former.last_names.contains(column.name))
        memories_[table.identity].suspects[column.id] = pattern;
    }
  }
}

std::string Masker::match(const Patterns& patterns, const SourceTable& table) {
  if (patterns.empty()) return {};
  auto& matched = memories_[table.identity].matched;
  auto met = matched | std::views::values | std::ranges::to<std::set>();
  for (const auto* columns : {&table.schema->columns, &table.schema->computed}) {
    for (const Column& column : *columns) {
      const auto found = patterns.find(column.name);
      if (found == patterns.end() || !rules_.holds(found->second)) continue;
      met.insert(found->second);
      if (!matched.contains(column.id) || !rules_.holds(matched.at(column.id)))
        matched[column.id] = found->second;
    }
  }
  for (const std::string& pattern : patterns | std::views::values) {
    if (rules_.holds(pattern) && !has_wildcard(pattern) && !met.contains(pattern)) return pattern;
  }
  return {};
}

void Masker::suspect(const Patterns& patterns, const SourceTable& table) {
  for (const auto& [name, pattern] : patterns) {
    const auto column = std::ranges::find(table.schema->columns, name, &Column::name);
    if (column != table.schema->columns.end())
      memories_[table.identity].suspects.try_emplace(column->id, pattern);
  }
}

std::string Masker::take_over(const std::string& identity, const SourceTable& table) {
  if (!memories_.contains(identity)) return {};
  const MaskMemory& memory = memories_.at(identity);
  suspect(memory.suspect_names, table);
  Patterns hiding = memory.last_names;
  std::erase_if(hiding, [&](const auto& entry) { return !rules_.hides(entry.second); });
  return match(hiding, table);
}

IsMasked Masker::is_masked() const { return concealment(rules_, recalled_, has_passed_end_); }

std::vector<std::shared_ptr<const Mask>> Masker::mask_all(std::span<SourceTable> tables) {
  remember(tables);
  // A table comes after those that it takes rules from, whose columns may have new names.
  std::map<std::string, std::size_t> ancestors;
  std::map<std::string, std::vector<const Bequest*>> bequests;
  for (const MaskMemory& memory : memories_ | std::views::values) {
    for (const std::string& heir : memory.bequest.partitions) {
      ++ancestors[heir];
      bequests[heir].push_back(&memory.bequest);
    }
  }
  for (const SourceTable& table : tables) {
    for (const std::string& child : table.children) ++ancestors[child];
  }
  auto order = std::views::iota(std::size_t{0}, tables.size()) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(order, {}, [&](std::size_t at) { return ancestors[tables[at].identity]; });

  std::vector<std::shared_ptr<const Mask>> masks(tables.size());
  std::map<std::string, std::vector<std::string>> parents;
  for (const std::size_t at : order) {
    SourceTable& table = tables[at];
    const auto before = memories_[table.identity].matched;
    for (const std::string& parent : parents[table.identity]) take_over(parent, table);
    const std::optional<Finding> as_heir = inherit(table, bequests[table.identity]);
    const std::optional<Finding> as_root = adopt(table);
    masks[at] = mask(table, memories_.at(table.identity).matched != before, as_heir ? as_heir : as_root);
    for (const std::string& child : table.children) parents[child].push_back(table.identity);
  }
  return masks;
}

std::optional<Finding> Masker::inherit(const SourceTable& table, std::span<const Bequest* const> bequests) {
  for (const Bequest* bequest : bequests) {
    suspect(bequest->suspects, table);
    const std::string unmet = match(bequest->patterns, table);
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
    const std::string unmet = take_over(partition, table);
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
  MaskMemory& memory = memories_[table.identity];
  auto& matched = memory.matched;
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
    if (rules_.holds(pattern)) return false;
    const Column* column = any_column(schema, id);
    if (column == nullptr && log_end_ != Position() && !*has_passed_end_) {
      memory.hidden_until.try_emplace(id, log_end_.text());
      return false;
    }
    memory.hidden_until.erase(id);
    if (column != nullptr && !chosen.contains(id)) {
      log::warning(
          std::format(
              "The column {} of {} now arrives as it is, since source.columns no longer has the entry {}.",
              column->name, schema.name.text(), pattern),
          {.table = schema.name.text()});
    }
    return true;
  });
  for (const auto& [id, rule] : chosen) {
    matched[id] = rule->pattern;
    memory.first_scales.try_emplace(id, any_column(schema, id)->shape.scale);
  }
  return std::make_shared<const Mask>(table.schema, chosen, rules_, memory);
}

void Masker::memorize(SourceTable& table) {
  MaskMemory& memory = memories_[table.identity];
  if (memory.is_empty()) return;
  memory.known_names = {std::from_range, table.schema->columns | std::views::transform(&Column::name)};
  memory.last_names.clear();
  for (const auto& [id, pattern] : memory.matched) {
    if (const Column* column = any_column(*table.schema, id)) memory.last_names[column->name] = pattern;
  }
  memory.suspect_names.clear();
  for (const auto& [id, pattern] : memory.suspects) {
    const Column* column = any_column(*table.schema, id);
    if (column != nullptr && !memory.matched.contains(id)) memory.suspect_names[column->name] = pattern;
  }
  memory.bequest.partitions.insert_range(table.partitions);
  if (!memory.bequest.partitions.empty()) {
    for (const auto& [name, pattern] : memory.last_names) memory.bequest.patterns[name] = pattern;
    memory.bequest.suspects.insert_range(memory.suspect_names);
  }
  StoredMaskMemory{
      .identity = table.identity, .database = table.database, .name = table.schema->name, .memory = memory}
      .append_to(table.lineage);
}

std::shared_ptr<const Mask> Masker::mask(SourceTable& table, bool has_new_rule,
                                         std::optional<Finding> problem) {
  const TableName name = table.schema->name;
  std::shared_ptr<const Mask>& mask = masks_[name];
  const bool is_new = !mask || mask->source() != table.schema;
  if (is_new) mask = make_mask(table);
  if (!problem) problem = mask->problem() ? mask->problem() : mistyped_rule(table);
  if (!problem) problem = suspicion(table);
  const bool has_changed = problem ? troubled_.insert(name).second : troubled_.erase(name) > 0;
  if (!is_new && (has_new_rule || has_changed)) {
    throw Error(
        ErrorKind::transient,
        std::format(
            "Other entries of source.columns apply to {}, as it was joined to a table or parted from one.",
            name.text()),
        "Nothing: the run goes on with those.");
  }
  if (!table.problem) table.problem = std::move(problem);
  table.has_history = mask->shows_past() || table.doubted.empty();
  memorize(table);
  table.schema = mask->result();
  return mask;
}

std::optional<Finding> Masker::suspicion(const SourceTable& table) const {
  const MaskMemory& memory = memories_.at(table.identity);
  for (const auto& [id, pattern] : memory.suspects) {
    const Column* column = any_column(*table.schema, id);
    if (column == nullptr || memory.matched.contains(id) || !rules_.hides(pattern)) continue;
    return Finding{
        .cause = std::format("The new column {} of {} may be one that the entry {} of source.columns hid.",
                             column->name, table.schema->name.text(), pattern),
        .fix = "Give it an entry of its own: omit or hash, or text to have it all the same."};
  }
  return std::nullopt;
}

std::optional<Finding> Masker::mistyped_rule(const SourceTable& table) const {
  const Schema& schema = *table.schema;
  for (const ColumnRule& rule : rules_.rules) {
    const auto is_its = [&](const Column& column) { return rule.names(schema.name, column.name); };
    if (has_wildcard(rule.pattern) || !names_table(rule, schema.name) ||
        memories_.at(table.identity).has_rule(rule.pattern) || std::ranges::any_of(schema.columns, is_its)) {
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
    const auto has_it = [&](const MaskMemory& memory) { return memory.has_rule(rule.pattern); };
    if (std::ranges::any_of(memories_ | std::views::values, has_it)) continue;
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
    findings.push_back(without_table(rule));
  }
  return findings;
}

Findings Masker::stray_rules(std::span<const TableRecord> stored) const {
  Findings findings;
  for (const ColumnRule& rule : rules_.rules) {
    const auto is_for = [&](const TableRecord& record) { return names_table(rule, record.name); };
    const auto has_it = [&](const StoredMaskMemory& one) { return one.memory.has_rule(rule.pattern); };
    if (!has_wildcard(table_pattern(rule)) && std::ranges::none_of(recalled_, has_it) &&
        std::ranges::none_of(stored, is_for))
      findings.push_back(without_table(rule));
  }
  return findings;
}

}  // namespace tc
