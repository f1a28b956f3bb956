#include "targets/postgres/table.h"

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <set>

#include "targets/postgres/columns.h"
#include "targets/postgres/computed.h"

namespace tc::pgtarget {
namespace {

constexpr std::string_view kNamedTable =
    "(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
    "WHERE n.nspname = $1 AND c.relname = $2)";

/// Of `c` and its partitions, which pg_partition_tree would lock. A new type that could change a value
/// rewrites a table, but a partitioned one has no file.
std::string stamp_sql() {
  return std::format(R"sql(concat({0}, CASE WHEN c.relkind = 'p' THEN concat(
  ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum),
  (WITH RECURSIVE tree (part) AS (SELECT c.oid UNION ALL SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = part)
   SELECT sum(hashtextextended({0}, 0)) FROM tree JOIN pg_class c ON c.oid = part)) END))sql",
                     R"sql(concat(c.oid, ' ', c.xmin,
  ARRAY(SELECT oid FROM pg_attrdef WHERE adrelid = c.oid ORDER BY adnum),
  CASE WHEN c.relhastriggers THEN ARRAY(SELECT xmin FROM pg_trigger WHERE tgrelid = c.oid ORDER BY tgname) END,
  CASE WHEN c.relhasrules THEN ARRAY(SELECT xmin FROM pg_rewrite WHERE ev_class = c.oid ORDER BY rulename) END))sql");
}

constexpr std::string_view kTableQuery = R"sql(
SELECT c.oid, c.relkind, c.relispartition, c.relpersistence, {} AS stamp,
  c.relkind = 'p' AND EXISTS (SELECT FROM pg_partition_tree(c.oid) JOIN pg_class leaf ON leaf.oid = relid
    WHERE isleaf AND (leaf.relkind <> 'r' OR leaf.relpersistence <> 'p')) AS has_unlogged_part,
  c.relkind = 'p' AND EXISTS (SELECT FROM pg_partition_tree(c.oid) JOIN pg_attrdef d ON adrelid = relid
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (adrelid, adnum) WHERE a.attgenerated <> ''
    GROUP BY a.attname HAVING count(DISTINCT pg_get_expr(adbin, adrelid)) > 1) AS has_own_formula,
  c.relrowsecurity AND row_security_active(c.oid) AS hides_rows,
  has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT')
    AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE') AS may_write,
  current_setting('session_replication_role') = 'replica' AS is_replica,
  concat((SELECT string_agg(DISTINCT ev_enabled::text, '') FROM pg_rewrite WHERE ev_class = c.oid),
         (SELECT string_agg(DISTINCT tgenabled::text, '') FROM pg_trigger
          WHERE tgrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid))))) AS firing
FROM pg_class c WHERE c.oid = {})sql";

constexpr std::string_view kColumnsQuery = R"sql(
SELECT attnum, attname, atttypid, format_type(atttypid, atttypmod) AS declared, attgenerated, attidentity,
  (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum AND attgenerated <> '')
    AS expression,
  CASE WHEN attcollation <> 0 THEN
    (SELECT attcollation::regcollation FROM pg_type WHERE oid = atttypid AND typcollation <> attcollation) END AS collation_name
FROM pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped)sql";

constexpr std::string_view kIndexesQuery = R"sql(
SELECT (SELECT count(*) FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid
        AND refclassid = classid AND refobjsubid > 0) AS used_columns,
  relname, indkey[0:indnkeyatts - 1]::text AS columns, indisunique OR indisexclusion AS constrains,
  indisvalid AND indpred IS NULL AND relam = 403 AS is_whole_btree
FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = {})sql";

std::optional<Finding> access_misfit(const pg::Tuple& row, const TargetTable& table,
                                     const std::string& role) {
  if (row.text("relkind") != "r" && !table.is_partitioned) {
    return Finding{.cause = "that is not an ordinary table.", .fix = "Rename it, or change target.table."};
  }
  if (row.text("relpersistence") != "p") {
    return Finding{.cause = "that table is unlogged, so a crash would empty it.",
                   .fix = "Make it a logged table:",
                   .statements = {std::format("ALTER TABLE {} SET LOGGED", table.name)}};
  }
  if (row.flag("has_unlogged_part")) {
    return Finding{
        .cause = "that table has an unlogged or foreign partition, so a crash could lose its rows.",
        .fix = "Make each partition a logged table."};
  }
  if (row.flag("has_own_formula")) {
    return Finding{.cause = "a partition of that table generates a column by an expression of its own.",
                   .fix = "Give it that of the table."};
  }
  if (!row.flag("may_write")) {
    return Finding{
        .cause = std::format("the role {} may not write that table.", role),
        .fix = "Grant the rights:",
        .statements = {std::format("GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {}", table.name, role)}};
  }
  if (row.flag("hides_rows")) {
    return Finding{.cause = std::format("row security hides its rows from the role {}.", role),
                   .fix = "Let the role see all rows:",
                   .statements = {std::format("ALTER ROLE {} BYPASSRLS", role)}};
  }
  if (row.text("firing").find_first_of("AR") != std::string::npos) {
    return Finding{.cause =
                       "that table has a trigger or rule that is enabled ALWAYS or REPLICA, and could change "
                       "what is written.",
                   .fix = "Enable it in the ordinary way, under which it does not fire, or drop it."};
  }
  if (row.text("firing").contains('O') && !row.flag("is_replica")) {
    return Finding{
        .cause = std::format("that table has foreign keys, triggers or rules, and the role {} may not keep "
                             "them from firing.",
                             role),
        .fix = "Use a superuser or, from PostgreSQL 15, grant the right:",
        .statements = {std::format("GRANT SET ON PARAMETER session_replication_role TO {}", role)}};
  }
  return std::nullopt;
}

std::optional<Finding> column_misfit(const Schema& schema, const Column& column, bool is_computed,
                                     const pg::Tuple* found) {
  const std::string wanted = least_type(schema, column);
  const auto misfit = [&](std::string_view problem) {
    return Finding{
        .cause = std::format("its column {} {}.", pg::identifier(column_name(schema, column)), problem),
        .fix = std::format(
            "Declare it as {}, or drop that table to have it made.",
            schema.dialect == pg::kDialect ? std::format("the source does ({})", wanted) : wanted)};
  };
  if (found == nullptr) return misfit("is missing");
  if (!holds_every_value(found->text("declared"), wanted, column.kind)) {
    return misfit(std::format("is {}, which may not hold every value", found->text("declared")));
  }
  const bool is_generated = !found->text("attgenerated").empty();
  if (is_generated && column.expression.empty()) return misfit("is generated, unlike the source's");
  if (is_computed && !is_generated)
    return misfit("is not generated, and the source's log does not carry its values");
  return std::nullopt;
}

void compare_computing(const Schema& schema, const Column& column, const pg::Tuple& row, TargetTable& table) {
  if (!row.is_null("expression") && row.text("expression") != column.expression)
    table.other_expression = column.name;
  if (!schema.computed.empty() &&
      changes_computed(schema, column, row.text("declared"), row.text("collation_name")))
    table.other_operand = column.name;
}

/// Returns the attribute numbers of the key.
std::set<pg::Oid> describe_columns(pg::Connection& connection, pg::TypeCatalog& types,
                                   const pg::Result& result, const Schema& schema, TargetTable& table) {
  std::map<std::string, pg::Tuple> rest;
  std::vector<pg::Oid> used_types;
  for (const pg::Tuple row : result.tuples()) {
    rest.emplace(row.text("attname"), row);
    used_types.push_back(row.oid("atttypid"));
  }
  types.load(connection, std::move(used_types));

  std::set<pg::Oid> key;
  std::vector<pg::Oid> numbers;
  bool has_same_types = true;
  table.columns.reserve(schema.columns.size());
  for (const auto* list : {&schema.columns, &schema.computed}) {
    for (const Column& column : *list) {
      const auto node = rest.extract(column_name(schema, column));
      table.misfit = column_misfit(schema, column, list == &schema.computed, node ? &node.mapped() : nullptr);
      if (table.misfit) return {};
      const pg::Tuple& row = node.mapped();
      compare_computing(schema, column, row, table);
      has_same_types = has_same_types && row.text("declared") == wanted_type(schema, column);
      if (list == &schema.computed) continue;
      const pg::Oid type = row.oid("atttypid");
      numbers.push_back(row.oid("attnum"));
      if (schema.is_key(table.columns.size())) {
        key.insert(row.oid("attnum"));
      } else if (row.text("attidentity") == "a") {
        table.forbids_update = true;
      }
      table.columns.push_back(
          {.name = pg::identifier(node.key()),
           .declared_type = row.text("declared"),
           .type = types.name(type),
           .base_type = types.name(types.base(type)),
           .equality = types.equality(type),
           .takes_cells = types.kind(type) == column.kind && types.binary_form(type) == pg::BinaryForm::same,
           .has_source_type = schema.dialect == pg::kDialect && row.text("declared") == column.declared_type,
           .is_generated = !row.text("attgenerated").empty()});
    }
  }
  const auto rescued = rest.extract(std::string(kRescuedColumn));
  table.has_rescued = !rescued.empty();
  table.has_jsonb_rescued = table.has_rescued && rescued.mapped().text("declared") == "jsonb";
  table.has_same_columns = rest.empty() && std::ranges::is_sorted(numbers) && has_same_types &&
                           table.other_expression.empty() && table.other_operand.empty();
  return key;
}

void describe_indexes(const pg::Result& result, const std::set<pg::Oid>& key, TargetTable& table) {
  // Partitions can have unique indexes of their own.
  table.forbids_update = table.forbids_update || table.is_partitioned;
  for (const pg::Tuple row : result.tuples()) {
    const std::vector<pg::Oid> columns = row.numbers("columns");
    const bool starts_with_key =
        (columns | std::views::take(key.size()) | std::ranges::to<std::set>()) == key;
    const bool is_usable = row.flag("is_whole_btree");
    if (is_usable && starts_with_key && !key.empty()) table.has_key_index = true;
    if (is_usable && row.text("relname").starts_with(kRowIndexPrefix)) {
      table.has_row_index = true;
      table.row_index_columns = static_cast<std::size_t>(row.number("used_columns"));
    }
    if (row.flag("constrains") && !(is_usable && starts_with_key)) table.forbids_update = true;
  }
}

}  // namespace

std::vector<std::optional<TargetTable>> describe_tables(pg::Connection& connection, pg::TypeCatalog& types,
                                                        std::span<const Destination> destinations) {
  const std::array sql{std::format(kTableQuery, stamp_sql(), kNamedTable),
                       std::format(kColumnsQuery, kNamedTable), std::format(kIndexesQuery, kNamedTable)};
  std::vector<pg::Query> queries;
  for (const Destination& each : destinations) {
    for (const std::string& text : sql)
      queries.push_back({.sql = text, .parameters = {each.name.schema, each.name.table}});
  }
  const std::vector<pg::Result> answers = connection.query_all(queries);

  std::vector<std::optional<TargetTable>> tables;
  for (const auto& [each, results] : std::views::zip(destinations, answers | std::views::chunk(sql.size()))) {
    std::optional<TargetTable>& found = tables.emplace_back();
    if (results[0].empty()) continue;
    const pg::Tuple row = results[0].front();
    TargetTable& table = found.emplace(TargetTable{.oid = row.oid("oid"),
                                                   .name = pg::identifier(each.name),
                                                   .stamp = row.text("stamp"),
                                                   .is_partitioned = row.text("relkind") == "p",
                                                   .is_partition = row.flag("relispartition")});
    table.misfit = access_misfit(row, table, pg::identifier(connection.role()));
    table.is_readable = !table.misfit;
    if (!table.misfit)
      describe_indexes(results[2], describe_columns(connection, types, results[1], *each.schema, table),
                       table);
    if (table.misfit) {
      table.misfit->cause = std::format("Cannot write {} to {} in the target: {}", each.schema->name.text(),
                                        each.name.text(), table.misfit->cause);
    }
  }
  return tables;
}

std::vector<std::size_t> find_altered(pg::Connection& connection,
                                      std::span<const TargetTable* const> tables) {
  static const std::string sql = std::format(
      "SELECT n FROM unnest($1::text[], $2::text[]) WITH ORDINALITY u (name, stamp, n) "
      "WHERE stamp IS DISTINCT FROM (SELECT {} FROM pg_class c WHERE c.oid = to_regclass(name))",
      stamp_sql());
  std::vector<std::string> names;
  std::vector<std::string> stamps;
  for (const TargetTable* table : tables) {
    names.push_back(table->name);
    stamps.push_back(table->stamp);
  }
  const std::vector<pg::Result> results =
      connection.query_all({{.sql = sql, .parameters = {pg::array_text(names), pg::array_text(stamps)}}});
  std::vector<std::size_t> altered;
  for (const pg::Tuple row : results.front().tuples()) altered.push_back(row.oid("n") - 1);
  return altered;
}

std::optional<TargetTable> describe_table(pg::Connection& connection, pg::TypeCatalog& types,
                                          const TableName& name, const Schema& schema) {
  const Destination destination{.name = name, .schema = &schema};
  return std::move(describe_tables(connection, types, {&destination, 1}).front());
}

}  // namespace tc::pgtarget
