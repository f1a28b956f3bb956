#include "sources/postgres/capture/partitions.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

namespace tc::pgsource {
namespace {

// `names` are those of the parent's key, provided that each is a column whose values compare as a target
// would compare them: in their type's own order, and text by its bytes.
constexpr const char* kBoundsQuery = R"sql(
WITH keys AS MATERIALIZED (
  SELECT partrelid, json_agg(a.attname ORDER BY k.n) AS names FROM pg_partitioned_table p,
    unnest(partattrs::int2[], partclass::oid[], partcollation::oid[]) WITH ORDINALITY k (number, class, rules, n)
    LEFT JOIN pg_opclass o ON o.oid = k.class LEFT JOIN pg_collation c ON c.oid = k.rules,
    LATERAL (SELECT (SELECT attname FROM pg_attribute WHERE attrelid = partrelid AND attnum = k.number)) a (attname),
    (SELECT to_jsonb(d) AS db FROM pg_database d WHERE datname = current_database()) d
  GROUP BY partrelid HAVING bool_and(coalesce(k.number > 0 AND o.opcdefault AND (
    o.opcintype = ANY ('{bool,int2,int4,int8,numeric,date,timestamp,timestamptz,uuid}'::regtype[])
    OR getdatabaseencoding() IN ('UTF8', 'LATIN1') AND CASE partstrat
      WHEN 'l' THEN o.opcintype = 'anyenum'::regtype OR o.opcintype = 'text'::regtype AND c.collisdeterministic
      ELSE o.opcintype = 'text'::regtype AND (c.collprovider = 'c' AND c.collcollate IN ('C', 'POSIX')
        OR c.collprovider = 'd' AND coalesce(db ->> 'datlocprovider', 'c') = 'c'
           AND db ->> 'datcollate' IN ('C', 'POSIX')) END), false)))
SELECT inhrelid, names, inhrelid = partdefid AS is_default,
  CASE WHEN names IS NOT NULL THEN pg_get_expr(relpartbound, 0) END AS bound
FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_partitioned_table p ON p.partrelid = inhparent
  LEFT JOIN keys USING (partrelid)
WHERE inhrelid = ANY ($1::oid[]))sql";

std::vector<Oid> partitions_of(std::span<const ChosenTable> tables) {
  std::set<Oid> all;
  for (const Leaf& leaf : tables | std::views::transform(&ChosenTable::leaves) | std::views::join)
    all.insert_range(leaf.path | std::views::transform(&Level::relation));
  return {all.begin(), all.end()};
}

std::string condition_of(const pg::Tuple& row, const std::vector<Attribute>& root) {
  if (row.is_null("bound")) return {};
  std::vector<std::uint32_t> columns;
  for (const auto& name : nlohmann::json::parse(row.text("names")))
    columns.push_back(std::ranges::find(root, name.get<std::string>(), &Attribute::name)->number);
  const auto condition = parse_bound(row.text("bound"), std::move(columns));
  return condition ? condition->text() : "";
}

}  // namespace

void read_bounds(pg::Connection& connection, const std::map<Oid, std::vector<Attribute>>& attributes,
                 std::vector<ChosenTable>& tables) {
  const std::vector<Oid> partitions = partitions_of(tables);
  if (partitions.empty()) return;
  const pg::Result result = connection.query(kBoundsQuery, {pg::array_text(partitions)});
  std::map<Oid, pg::Tuple> rows;
  for (const pg::Tuple row : result.tuples()) rows.emplace(row.oid("inhrelid"), row);
  for (ChosenTable& table : tables) {
    for (Level& level : table.leaves | std::views::transform(&Leaf::path) | std::views::join) {
      level.condition = condition_of(rows.at(level.relation), attributes.at(table.oid));
      level.is_default = rows.at(level.relation).flag("is_default");
    }
  }
}

bool is_still_attached(pg::Connection& connection, const ChosenTable& table) {
  const std::vector<Oid> partitions = partitions_of({&table, 1});
  if (partitions.empty()) return true;
  const pg::Result result = connection.query(
      "SELECT inhrelid, xmin FROM pg_inherits WHERE inhrelid = ANY ($1::oid[]) AND NOT inhdetachpending",
      {pg::array_text(partitions)});
  std::map<Oid, std::string> attachments;
  for (const pg::Tuple row : result.tuples()) attachments[row.oid("inhrelid")] = row.text("xmin");
  return std::ranges::all_of(
      table.leaves | std::views::transform(&Leaf::path) | std::views::join,
      [&](const Level& level) { return attachments[level.relation] == level.attachment; });
}

}  // namespace tc::pgsource
