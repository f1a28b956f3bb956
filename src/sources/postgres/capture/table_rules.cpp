#include "sources/postgres/capture/table_rules.h"

#include <algorithm>
#include <ranges>

#include "sources/postgres/capture/formulas.h"

namespace tc::pgsource {
namespace {

using Names = std::vector<std::string>;

constexpr Oid kChar = 18;
constexpr Oid kCharArray = 1002;

bool is_sent(const TableRules& rules, const Attribute& attribute) {
  return attribute.expression_stamp.empty() || (rules.sends_generated && !attribute.is_virtual);
}

std::size_t column_named(const Schema& schema, const std::string& name) {
  return static_cast<std::size_t>(std::ranges::find(schema.columns, name, &Column::name) -
                                  schema.columns.begin());
}

Names names_of(const Relation& relation, const std::vector<std::uint32_t>& numbers) {
  Names names;
  for (const std::uint32_t number : numbers) {
    names.push_back(std::ranges::find(relation.attributes, number, &Attribute::number)->name);
  }
  return names;
}

/// The columns that the log gives of a row that is updated or deleted.
Names identity_of(const Relation& relation) {
  switch (relation.identity) {
    case 'f':
      return relation.attributes | std::views::transform(&Attribute::name) | std::ranges::to<Names>();
    case 'd':
      return names_of(relation, relation.primary_key);
    default:
      return names_of(relation, relation.identity_index);
  }
}

/// For the schema's last column.
void describe_type(const TableRules& rules, const Attribute& attribute, bool in_rows, ChosenTable& table) {
  const pg::TypeCatalog& types = rules.types;
  Schema& schema = table.schema;
  Column& column = (in_rows ? schema.columns : schema.computed).back();
  column.user_type = types.collect_user_types(attribute.type, schema.user_types);
  const UserType& element = types.description(types.element_base(attribute.type));
  if (element.labels.empty()) {
    if (column.user_type == 0) return;
    table.type_edits[column.user_type] = types.edits(column.user_type);
    for (const Oid part : std::ranges::find(schema.user_types, column.user_type, &UserType::id)->parts)
      table.type_edits[part] = types.edits(part);
  } else if (in_rows) {
    std::shared_ptr<const Labels>& labels = rules.labels[element.id];
    if (!labels) {
      labels = std::make_shared<const Labels>(
          Labels{.named_by = {std::from_range, std::views::zip(element.labels, types.label_xids(element.id))},
                 .are_original = types.edits(element.id).empty(),
                 .next_xid = rules.next_xid});
    }
    table.enums.push_back({.column = schema.columns.size() - 1,
                           .is_array = element.id != types.base(attribute.type),
                           .labels = labels});
  }
}

void describe_columns(const TableRules& rules, const Relation& root, ChosenTable& table) {
  Schema& schema = table.schema;
  schema.dialect = pg::kDialect;
  const auto has_char = [&](const Attribute& attribute) {
    return rules.types.base(attribute.type) == kChar || rules.types.base(attribute.type) == kCharArray;
  };
  schema.may_be_undecodable =
      rules.raw_text || (rules.raw_char && std::ranges::any_of(root.attributes, has_char));
  schema.columns.reserve(root.attributes.size());
  for (const Attribute& attribute : root.attributes) {
    const bool in_rows = is_sent(rules, attribute) || rules.options.evaluates_generated;
    (in_rows ? schema.columns : schema.computed)
        .push_back(
            {.id = attribute.number,
             .name = attribute.name,
             .kind = rules.types.kind(attribute.type),
             .shape = rules.types.shape(attribute.type, attribute.modifier),
             .declared_type = attribute.declared_type,
             .collation = attribute.collation,
             .expression = attribute.expression,
             .inputs = attribute.inputs,
             .is_virtual = attribute.is_virtual,
             .has_native_form = !schema.may_be_undecodable && rules.types.is_portable(attribute.type)});
    table.stamps[attribute.number] = attribute.stamp;
    if (in_rows) table.forms.push_back(rules.types.binary_form(attribute.type));
    describe_type(rules, attribute, in_rows, table);
  }
  if (!schema.computed.empty()) {
    schema.case_rules = rules.case_rules;
    schema.encoding = rules.encoding;
  }
  // Without its part of the root's index, any other leaf could delete no row.
  const auto logs_whole_rows = [](const Leaf& leaf) { return leaf.relation.identity == 'f'; };
  if (!root.is_partitioned || std::ranges::any_of(table.leaves, logs_whole_rows))
    table.identity_stamp = root.identity_stamp;
  for (Leaf& leaf : table.leaves) {
    const Names identity = identity_of(leaf.relation);
    leaf.fields.reserve(leaf.relation.attributes.size());
    for (const Attribute& attribute : leaf.relation.attributes) {
      if (!is_sent(rules, attribute)) continue;
      leaf.fields.push_back(
          {.number = attribute.number,
           .type = attribute.type,
           .modifier = attribute.modifier,
           .column = column_named(schema, attribute.name),
           .is_versioned = rules.types.binary_form(attribute.type) == pg::BinaryForm::versioned_text,
           .identifies = std::ranges::contains(identity, attribute.name)});
    }
  }
}

void conceal(const IsMasked& is_masked, const Relation& root, ChosenTable& table) {
  const Schema& schema = table.schema;
  const std::vector<std::string>& partitions = table.descendants;
  std::set<std::uint32_t> masked;
  for (const Column& column : schema.columns) {
    if (is_masked(table.identity(), schema.name, partitions, column)) masked.insert(column.id);
  }
  // Any column may have taken the name of a masked one that is gone.
  const bool has_lost_one =
      std::ranges::any_of(std::views::iota(1U, root.attribute_count + 1), [&](std::uint32_t id) {
        return !table.stamps.contains(id) && is_masked(table.identity(), schema.name, partitions, {.id = id});
      });
  if (masked.empty() && !has_lost_one) return;
  for (Leaf& leaf : table.leaves) {
    for (Layout::Field& field : leaf.fields)
      field.is_masked = has_lost_one || (field.column < schema.columns.size() &&
                                         masked.contains(schema.columns[field.column].id));
    for (Level& level : leaf.path) {
      if (!level.condition.empty() &&
          std::ranges::any_of(Bounds::Condition::parse(level.condition).columns,
                              [&](std::uint32_t id) { return masked.contains(id); }))
        level.condition.clear();
    }
  }
}

void make_formulas(const TableRules& rules, ChosenTable& table) {
  std::map<std::size_t, std::shared_ptr<const Formula>> latest;
  for (Leaf& leaf : table.leaves) {
    for (const Attribute& attribute : leaf.relation.attributes) {
      if (is_sent(rules, attribute)) continue;
      Formula formula = make_formula(table.schema, leaf.relation, attribute);
      std::shared_ptr<const Formula>& shared = latest[formula.column];
      if (!shared || *shared != formula) shared = std::make_shared<const Formula>(std::move(formula));
      leaf.formulas.push_back(shared);
    }
    std::ranges::sort(leaf.formulas, {}, &Formula::column);
  }
}

/// Whether an old row tells the column. One that has a formula can only be worked out from a whole row.
bool identifies(const Leaf& leaf, const Schema& schema, std::size_t column) {
  return leaf.relation.identity == 'f' ||
         (std::ranges::contains(identity_of(leaf.relation), schema.columns[column].name) &&
          !std::ranges::contains(leaf.formulas, column, &Formula::column));
}

/// Whether two rows of a leaf can never have the same key, even within a statement.
bool enforces(const Leaf& leaf, const ChosenTable& table, const Names& key) {
  return leaf.relation.oid == table.oid ||
         std::ranges::any_of(leaf.relation.unique_keys,
                             [&](const auto& numbers) { return names_of(leaf.relation, numbers) == key; });
}

/// The identity index, else the primary key, provided that every leaf enforces it and logs all of it.
void choose_key(const Relation& root, ChosenTable& table) {
  Schema& schema = table.schema;
  for (const Names& key : {names_of(root, root.identity_index), names_of(root, root.primary_key)}) {
    const auto is_logged = [&](const std::string& name) {
      const std::size_t column = column_named(schema, name);
      return column < schema.columns.size() &&
             std::ranges::all_of(
                 table.leaves, [&](const Leaf& leaf) { return identifies(leaf, schema, column); });
    };
    const auto is_enforced = [&](const Leaf& leaf) { return enforces(leaf, table, key); };
    if (key.empty() || !std::ranges::all_of(key, is_logged) ||
        !std::ranges::all_of(table.leaves, is_enforced))
      continue;
    for (const std::string& name : key) schema.key.push_back(column_named(schema, name));
    return;
  }
}

/// A finding with one statement for each leaf that `applies` to, if there is any.
template <class Applies, class Statement>
std::optional<Finding> for_leaves(const ChosenTable& table, Applies applies, Finding finding,
                                  Statement statement) {
  bool found = false;
  for (const Leaf& leaf : table.leaves) {
    if (!applies(leaf)) continue;
    found = true;
    std::string text = statement(leaf.relation);
    if (!text.empty() && !std::ranges::contains(finding.statements, text))
      finding.statements.push_back(std::move(text));
  }
  if (!found) return std::nullopt;
  finding.cause = std::format("Cannot capture {}: {}", table.schema.name.text(), finding.cause);
  return finding;
}

template <class Applies>
std::optional<Finding> for_leaves(const ChosenTable& table, Applies applies, Finding finding) {
  return for_leaves(table, applies, std::move(finding), [](const Relation&) { return std::string(); });
}

std::string log_whole_rows(const Relation& leaf) {
  return std::format("ALTER TABLE {} REPLICA IDENTITY FULL", pg::identifier(leaf.name));
}

/// A target computes all rows by the root's. A virtual column reads otherwise through the root than in the
/// partition itself.
bool has_own_expression(const Leaf& leaf, const Schema& schema) {
  const auto differs = [&](const Column& column) {
    return std::ranges::find(leaf.relation.attributes, column.name, &Attribute::name)->expression !=
           column.expression;
  };
  return std::ranges::any_of(schema.computed, differs) ||
         std::ranges::any_of(schema.columns,
                             [&](const Column& column) { return column.is_virtual && differs(column); });
}

std::optional<Finding> shape_problem(const TableRules& rules, const ChosenTable& table) {
  const Schema& schema = table.schema;
  if (schema.columns.empty()) {
    return Finding{.cause = std::format("Cannot capture {}: it has no columns.", schema.name.text()),
                   .fix = "Add it to source.exclude."};
  }
  if (auto found =
          for_leaves(table, [](const Leaf& leaf) { return !leaf.relation.is_logged; },
                     {.cause = "it or a partition is unlogged or foreign, so its changes are not in the log.",
                      .fix = "Make that a logged table, or add it to source.exclude."})) {
    return found;
  }
  if (auto found = for_leaves(
          table,
          [&](const Leaf& leaf) {
            return leaf.fields.size() + leaf.formulas.size() != schema.columns.size() ||
                   std::ranges::contains(leaf.fields, schema.columns.size(), &Layout::Field::column) ||
                   has_own_expression(leaf, schema);
          },
          {.cause = "its partitions do not agree on which columns are generated, or how.",
           .fix = "Make them agree, or choose the partitions themselves in source.tables."})) {
    return found;
  }
  if (auto found =
          for_leaves(table,
                     [&](const Leaf& leaf) {
                       // Without a key it would take REPLICA IDENTITY FULL.
                       return rules.identity_needs_generated &&
                              std::ranges::any_of(leaf.relation.attributes, [&](const Attribute& attribute) {
                                return !is_sent(rules, attribute) &&
                                       (schema.key.empty() ||
                                        std::ranges::contains(identity_of(leaf.relation), attribute.name));
                              });
                     },
                     {.cause = "its replica identity would hold a virtual or other generated column that is "
                               "not logged, so publishing it "
                               "would make its updates fail.",
                      .fix = "Give it a primary key of ordinary columns, and REPLICA IDENTITY DEFAULT."})) {
    return found;
  }
  return for_leaves(
      table, [&](const Leaf& leaf) { return schema.key.empty() && leaf.relation.identity != 'f'; },
      {.cause =
           "it has no primary key or replica identity that the log carries, so publishing it would make its "
           "updates and deletes fail.",
       .fix = "Add a primary key, add it to source.exclude, or have whole rows logged:"},
      log_whole_rows);
}

std::optional<Finding> rights_problem(const TableRules& rules, const ChosenTable& table) {
  if (auto found = for_leaves(
          table, [](const Leaf& leaf) { return !leaf.relation.may_read; },
          {.cause = std::format("the role {} may not read it.", rules.role),
           .fix = "Grant it SELECT:",
           .statements = {std::format("GRANT USAGE ON SCHEMA {} TO {}",
                                      pg::identifier(table.schema.name.schema), rules.role)}},
          [&](const Relation& leaf) {
            return std::format("GRANT SELECT ON {} TO {}", pg::identifier(leaf.name), rules.role);
          })) {
    return found;
  }
  if (auto found = for_leaves(
          table, [](const Leaf& leaf) { return leaf.relation.hides_rows; },
          {.cause = std::format("row security hides rows from the role {}.", rules.role),
           .fix = "Let the role see all rows:"},
          [&](const Relation&) { return std::format("ALTER ROLE {} BYPASSRLS", rules.role); })) {
    return found;
  }
  return for_leaves(
      table, [&](const Leaf& leaf) { return rules.options.owns_publication() && !leaf.relation.may_alter; },
      {.cause = std::format("the role {} does not own it, and so cannot publish it.", rules.role),
       .fix = "Name a publication made by its owner in source.publication, or grant membership:"},
      [&](const Relation& leaf) {
        return std::format("GRANT {} TO {}", pg::identifier(leaf.owner), rules.role);
      });
}

std::optional<Finding> publication_problem(const TableRules& rules, const ChosenTable& table) {
  const std::string publication = pg::identifier(rules.options.publication_name());
  if (auto found =
          for_leaves(table,
                     [&](const Leaf& leaf) {
                       return leaf.relation.is_filtered || (rules.via_root && leaf.relation.parent != 0);
                     },
                     {.cause = std::format(
                          "the publication {} has a row filter, a column list or publish_via_partition_root, "
                          "which hide changes.",
                          publication),
                      .fix = "Publish the whole table without these."})) {
    return found;
  }
  return for_leaves(
      table, [&](const Leaf& leaf) { return !rules.options.owns_publication() && !leaf.is_published; },
      {.cause = std::format("it is not in the publication {}.", publication),
       .fix = std::format(
           "Add it to source.exclude, or have the publication's owner run ALTER PUBLICATION {} ADD "
           "TABLE {}.",
           publication, pg::identifier(table.schema.name))});
}

std::optional<Finding> problem_of(const TableRules& rules, const ChosenTable& table) {
  for (const auto find_problem : {shape_problem, rights_problem, publication_problem}) {
    if (auto problem = find_problem(rules, table)) return problem;
  }
  return std::nullopt;
}

/// Why a leaf cannot join a table whose key is already chosen.
std::optional<Finding> obstacle_of(const TableRules& rules, const Schema& schema, const Leaf& leaf) {
  const ChosenTable alone{.schema = schema, .leaves = {leaf}};
  if (auto problem = problem_of(rules, alone)) return problem;
  Names key;
  for (const std::size_t column : schema.key) key.push_back(schema.columns[column].name);
  if (auto found = for_leaves(
          alone, [&](const Leaf& one) { return !key.empty() && !enforces(one, alone, key); },
          {.cause = "the key of a new partition is deferrable, unlike the table's.",
           .fix = "Detach that partition, give it a key that is not deferrable, and attach it again."})) {
    return found;
  }
  return for_leaves(
      alone,
      [&](const Leaf& one) {
        return !std::ranges::all_of(schema.key,
                                    [&](std::size_t column) { return identifies(one, schema, column); });
      },
      {.cause = "the replica identity of a new partition lacks the table's key.",
       .fix = "Have whole rows logged:"},
      log_whole_rows);
}

}  // namespace

void TableRules::describe(const Relation& root, ChosenTable& table) const {
  describe_columns(*this, root, table);
  if (options.is_masked) conceal(options.is_masked, root, table);
  if (options.evaluates_generated) make_formulas(*this, table);
  const auto published = std::ranges::count_if(table.leaves, &Leaf::is_published);
  if (published == 0 || published == std::ssize(table.leaves)) {
    choose_key(root, table);
    table.problem = problem_of(*this, table);
    return;
  }
  // A partition that has just been made may lack its identity or its grants. The others go on meanwhile.
  ChosenTable known = table;
  std::erase_if(known.leaves, std::not_fn(&Leaf::is_published));
  choose_key(root, known);
  table.schema.key = known.schema.key;
  table.problem = problem_of(*this, known);
  for (Leaf& leaf : table.leaves) {
    if (!leaf.is_published) leaf.obstacle = obstacle_of(*this, table.schema, leaf);
  }
}

}  // namespace tc::pgsource
