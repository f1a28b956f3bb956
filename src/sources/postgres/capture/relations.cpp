#include "sources/postgres/capture/relations.h"

#include <ranges>

#include "model/value_text.h"

namespace tc::pgsource {
namespace {

// This takes no lock on any table, so DDL that is under way does not hold it up.
constexpr std::string_view kRelationsQuery = R"sql(
SELECT c.oid, n.nspname, c.relname, c.relkind, c.relpersistence, c.relreplident, c.relfilenode, c.relnatts,
  c.relpages::bigint * current_setting('block_size')::int AS bytes, h.inhparent, h.xmin AS attachment,
  EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') AS bundled,
  (SELECT indkey[0:indnkeyatts - 1] FROM pg_index
   WHERE indrelid = c.oid AND indisprimary AND indimmediate AND indisvalid)::text AS primary_key,
  (SELECT indkey[0:indnkeyatts - 1] FROM pg_index
   WHERE indrelid = c.oid AND indisreplident AND indisvalid AND c.relreplident = 'i')::text AS identity_index,
  (SELECT CASE c.relkind WHEN 'p' THEN ARRAY[indexrelid] ELSE ARRAY[relfilenode, indexrelid, c.xmin::text::oid] END
   FROM pg_index JOIN pg_class ON oid = indexrelid
   WHERE indrelid = c.oid AND indisreplident AND indisvalid AND c.relreplident = 'i') AS identity_stamp,
  (SELECT array_agg(inhrelid ORDER BY inhrelid) FROM pg_inherits
   WHERE c.relhassubclass AND c.relkind = 'r' AND inhparent = c.oid) AS children,
  -- Each ends with a zero.
  (SELECT string_agg(array_to_string(indkey[0:indnkeyatts - 1], ' ') || ' 0', ' ' ORDER BY indkey::text) FROM pg_index
   WHERE c.relispartition AND indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL
     AND indexprs IS NULL) AS unique_keys,
  (SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p') AS key_constraint,
  pg_get_userbyid(c.relowner) AS owner, pg_has_role(c.relowner, 'USAGE') AS may_alter,
  -- Null for a table that has been dropped since the snapshot. The next reading shows that.
  (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')) IS NOT FALSE AS may_read,
  c.relrowsecurity AND row_security_active(c.oid) AS hides_rows, r.oid AS listing, {}
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_inherits h ON c.relispartition AND h.inhrelid = c.oid AND NOT h.inhdetachpending
  LEFT JOIN pg_publication p ON p.pubname = $1
  LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
WHERE c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't'
  AND n.nspname NOT IN ('pg_catalog', 'information_schema'))sql";

constexpr std::string_view kListingsFrom15 = R"sql(
  r.prqual IS NOT NULL OR r.prattrs IS NOT NULL AS filtered,
  (SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = n.oid) AS schema_listing,
  (SELECT d.xmin FROM pg_publication_namespace, pg_depend d WHERE pnpubid = p.oid AND pnnspid = n.oid
     AND d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refclassid = 'pg_namespace'::regclass)
    AS schema_stamp)sql";
constexpr std::string_view kListingsIn14 = "false AS filtered, 0 AS schema_listing, NULL AS schema_stamp";

// A row gets a new xmin with each change. Names would not do, as a printed one can be newer than the
// snapshot.
constexpr const char* kOutlinesQuery = R"sql(
SELECT attrelid, stamps, types, has_generated,
  ARRAY(SELECT concat(c.xmin, '.', n.xmin) FROM pg_collation c JOIN pg_namespace n ON n.oid = c.collnamespace
        WHERE c.oid = ANY (collations) ORDER BY c.oid) AS collation_stamps
FROM (SELECT attrelid, array_agg(xmin ORDER BY attnum) AS stamps, bool_or(attgenerated <> '') AS has_generated,
        array_agg(DISTINCT atttypid) FILTER (WHERE NOT attisdropped) AS types,
        array_agg(DISTINCT attcollation) FILTER (WHERE attcollation <> 0) AS collations
      FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 GROUP BY attrelid) a)sql";

constexpr const char* kAttributesQuery = R"sql(
SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.atttypmod, a.attgenerated, a.xmin,
  format_type(a.atttypid, a.atttypmod) AS declared,
  (SELECT a.attcollation::regcollation FROM pg_type WHERE oid = a.atttypid AND typcollation <> a.attcollation)
    AS collation_name,
  nullif(a.attcollation, 0)::regcollation AS effective_collation, a.atthasmissing,
  CASE WHEN getdatabaseencoding() IN ('UTF8', 'LATIN1') OR a.attmissingval::text ~ '^[\x01-\x7f]*$'
    THEN a.attmissingval::text END AS missing, g.*
FROM pg_attribute a LEFT JOIN LATERAL (
  SELECT d.oid AS expression_id,
    concat(d.oid, ' ', d.xmin, ' ', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = adrelid))
      AS expression_stamp,
    ARRAY(SELECT DISTINCT m[1]::int FROM regexp_matches(adbin::text, ':varattno ([0-9]+)', 'g') m ORDER BY 1)
      AS inputs,
    ARRAY(SELECT m[1]::oid::regproc FROM regexp_matches(adbin::text, ':funcid ([0-9]+)', 'g') m) AS functions,
    ARRAY(SELECT m[1]::oid FROM regexp_matches(adbin::text, ':(?:const|result)type ([0-9]+)', 'g') m) AS named_types,
    regexp_replace(adbin::text, ':location -?[0-9]+', '', 'g') AS tree
  FROM pg_attrdef d WHERE a.attgenerated <> '' AND adrelid = a.attrelid AND adnum = a.attnum OFFSET 0) g ON true
WHERE a.attrelid = ANY ($1::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum)sql";

/// The catalog has it as an array of one element, which no delimiter splits.
std::optional<std::string> older_value(const pg::Tuple& row) {
  if (row.is_null("missing")) return std::nullopt;
  const auto elements = split_array(row.text("missing"), '\0');
  return elements && elements->size() == 1 ? elements->front() : std::nullopt;
}

}  // namespace

std::optional<Publication> read_publication(pg::Connection& connection, const std::string& name) {
  const pg::Result result = connection.query(
      "SELECT concat(oid, '/', xmin) AS stamp, puballtables, pubviaroot, to_jsonb(p) ->> 'pubgencols' AS "
      "generated, "
      "pubinsert AND pubupdate AND pubdelete AND pubtruncate AS all_operations FROM pg_publication p "
      "WHERE pubname = $1",
      {name});
  if (result.empty()) return std::nullopt;
  const pg::Tuple row = result.front();
  return Publication{.stamp = row.text("stamp"),
                     .all_tables = row.flag("puballtables"),
                     .all_operations = row.flag("all_operations"),
                     .via_root = row.flag("pubviaroot"),
                     .sends_generated = row.text("generated") == "s"};
}

Relations read_relations(pg::Connection& connection, const std::string& publication) {
  const pg::Result result = connection.query(
      std::format(kRelationsQuery, connection.server_version() >= 150000 ? kListingsFrom15 : kListingsIn14),
      {publication});
  Relations relations;
  for (const pg::Tuple row : result.tuples()) {
    relations[row.oid("oid")] = {.oid = row.oid("oid"),
                                 .name = {.schema = row.text("nspname"), .table = row.text("relname")},
                                 .is_partitioned = row.text("relkind") == "p",
                                 .is_logged = row.text("relkind") != "f" && row.text("relpersistence") == "p",
                                 .is_from_extension = row.flag("bundled"),
                                 .parent = row.oid("inhparent"),
                                 .children = row.numbers("children"),
                                 .attachment = row.text("attachment"),
                                 .file = row.oid("relfilenode"),
                                 .estimated_bytes = static_cast<std::uint64_t>(row.number("bytes")),
                                 .identity = row.text("relreplident").front(),
                                 .primary_key = row.numbers("primary_key"),
                                 .identity_index = row.numbers("identity_index"),
                                 .identity_stamp = row.numbers("identity_stamp"),
                                 .unique_keys = row.numbers("unique_keys") | std::views::split(0U) |
                                                std::ranges::to<std::vector<std::vector<std::uint32_t>>>(),
                                 .primary_key_constraint = row.oid("key_constraint"),
                                 .owner = row.text("owner"),
                                 .may_alter = row.flag("may_alter"),
                                 .may_read = row.flag("may_read"),
                                 .hides_rows = row.flag("hides_rows"),
                                 .listing = row.oid("listing"),
                                 .schema_listing = row.oid("schema_listing"),
                                 .schema_stamp = row.text("schema_stamp"),
                                 .is_filtered = row.flag("filtered"),
                                 .digest = row.digest(/*left_out=*/"bytes"),
                                 .attribute_count = row.oid("relnatts")};
  }
  for (const Relation& relation : relations | std::views::values) {
    if (relation.parent != 0) relations.at(relation.parent).partitions.push_back(relation.oid);
  }
  return relations;
}

std::map<Oid, Outline> read_outlines(pg::Connection& connection, const std::vector<Oid>& relations) {
  const pg::Result result = connection.query(kOutlinesQuery, {pg::array_text(relations)});
  std::map<Oid, Outline> outlines;
  for (const pg::Tuple row : result.tuples()) {
    outlines[row.oid("attrelid")] = {
        .digest = row.digest(), .types = row.numbers("types"), .has_generated = row.flag("has_generated")};
  }
  return outlines;
}

std::map<Oid, std::vector<Attribute>> read_attributes(pg::Connection& connection,
                                                      const std::vector<Oid>& relations) {
  if (relations.empty()) return {};
  const pg::Result result = connection.query(kAttributesQuery, {pg::array_text(relations)});
  std::map<Oid, std::vector<Attribute>> attributes;
  for (const pg::Tuple row : result.tuples()) {
    attributes[row.oid("attrelid")].push_back({.number = row.oid("attnum"),
                                               .name = row.text("attname"),
                                               .type = row.oid("atttypid"),
                                               .modifier = static_cast<std::int32_t>(row.number("atttypmod")),
                                               .declared_type = row.text("declared"),
                                               .collation = row.text("collation_name"),
                                               .effective_collation = row.text("effective_collation"),
                                               .expression_stamp = row.text("expression_stamp"),
                                               .inputs = row.numbers("inputs"),
                                               .functions = row.text("functions"),
                                               .named_types = row.numbers("named_types"),
                                               .tree = pg::mixed(0, row.text("tree")),
                                               .expression_id = row.oid("expression_id"),
                                               .is_virtual = row.text("attgenerated") == "v",
                                               .stamp = row.text("xmin"),
                                               .has_older_value = row.flag("atthasmissing"),
                                               .older_value = older_value(row)});
  }
  for (std::vector<Attribute>& kept : attributes | std::views::values) kept.shrink_to_fit();
  return attributes;
}

pg::Digest shape_of(std::span<const Attribute> attributes) {
  pg::Digest shape = 0;
  for (const Attribute& each : attributes) {
    for (const std::uint32_t part : {each.number, each.type, static_cast<std::uint32_t>(each.modifier)})
      shape = pg::mixed(shape, part);
    shape = pg::mixed(shape, each.name);
  }
  return shape;
}

std::string read_expression(pg::Connection& connection, Oid relation, const Attribute& attribute) {
  const pg::Result result = connection.query(
      "SELECT pg_get_expr(adbin, adrelid) AS text FROM pg_attrdef WHERE adrelid = $1 AND adnum = $2",
      {std::to_string(relation), std::to_string(attribute.number)});
  // It is null if the relation has just been dropped, which the next reading shows.
  return result.front().is_null("text") ? "NULL" : result.front().text("text");
}

}  // namespace tc::pgsource
