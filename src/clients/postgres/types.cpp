#include "clients/postgres/types.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <format>
#include <nlohmann/json.hpp>
#include <set>

namespace tc::pg {
namespace {

/// In the order of Kind.
constexpr auto kKindTypes = std::to_array<KindType>({{.oid = 16, .name = "boolean"},
                                                     {.oid = 21, .name = "smallint"},
                                                     {.oid = 23, .name = "integer"},
                                                     {.oid = 20, .name = "bigint"},
                                                     {.oid = 700, .name = "real"},
                                                     {.oid = 701, .name = "double precision"},
                                                     {.oid = 1700, .name = "numeric"},
                                                     {.oid = 1082, .name = "date"},
                                                     {.oid = 1114, .name = "timestamp without time zone"},
                                                     {.oid = 1184, .name = "timestamp with time zone"},
                                                     {.oid = 2950, .name = "uuid"},
                                                     {.oid = 17, .name = "bytea"},
                                                     {.oid = 25, .name = "text"}});

constexpr auto kSendsText = std::to_array<std::string_view>(
    {"textsend", "varcharsend", "bpcharsend", "namesend", "enum_send", "json_send"});

// Left out are those that name OIDs, such as regclass, and those that cannot read back all that they send.
constexpr auto kPortableSends = std::to_array<std::string_view>(
    {"array_send",   "record_send",   "range_send",  "multirange_send", "jsonb_send",    "time_send",
     "timetz_send",  "interval_send", "inet_send",   "cidr_send",       "macaddr_send",  "macaddr8_send",
     "bit_send",     "varbit_send",   "cash_send",   "oidsend",         "pg_lsn_send",   "point_send",
     "tsvectorsend", "hstore_send",   "vector_send", "halfvec_send",    "sparsevec_send"});

// Access method 403 is btree.
// A domain keeps the checks that all its values pass for good, and that need nothing else to be installed.
constexpr const char* kTypesQuery = R"sql(
SELECT t.oid, format_type(t.oid, -1) AS name, n.nspname, t.typtype, t.typbasetype, p.prosrc AS send,
  t.typtypmod, t.typdelim, t.typinput = 'array_in'::regproc AS is_array, t.xmin, n.xmin AS schema_xmin,
  (SELECT e.extname FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
   WHERE d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e') AS extension,
  CASE WHEN t.typtype = 'd' THEN ARRAY[t.typbasetype]
       WHEN t.typtype = 'r' THEN ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
       WHEN t.typtype = 'm' THEN ARRAY(SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid)
       WHEN t.typtype = 'c' THEN ARRAY(SELECT atttypid FROM pg_attribute
                                       WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
       WHEN t.typinput = 'array_in'::regproc THEN ARRAY[t.typelem] END AS parts,
  CASE t.typtype
    WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod)
    WHEN 'e' THEN 'ENUM'
    WHEN 'r' THEN (SELECT format('RANGE (subtype = %s%s, multirange_type_name = %s)', rngsubtype::regtype,
                     ', collation = ' || nullif(nullif(rngcollation, 0), 100)::regcollation, rngmultitypid::regtype)
                   FROM pg_range WHERE rngtypid = t.oid)
    WHEN 'c' THEN (SELECT format('(%s)', string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)),
                                                    ', ' ORDER BY attnum))
                   FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
  END AS structure,
  coalesce((SELECT json_object_agg(part, wanted::regcollation) FROM (
     SELECT '' AS part, t.typbasetype AS type, t.typcollation AS wanted UNION ALL
     SELECT format('%I TYPE %s', attname, format_type(atttypid, atttypmod)), atttypid, attcollation
     FROM pg_attribute WHERE attrelid = t.typrelid AND attcollation <> 0 AND NOT attisdropped) parts
   JOIN pg_type ON oid = type WHERE typcollation <> wanted), '{}') AS collations,
  (SELECT format(', subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname)
   FROM pg_range JOIN pg_opclass c ON c.oid = rngsubopc WHERE rngtypid = t.oid AND NOT opcdefault) AS range_order,
  CASE WHEN t.typnotnull THEN ' NOT NULL' ELSE '' END || coalesce(
    (SELECT string_agg(format(' CONSTRAINT %I %s', c.conname, pg_get_constraintdef(c.oid)), '' ORDER BY c.conname)
     FROM pg_constraint c WHERE c.contypid = t.oid AND c.contype = 'c' AND c.convalidated AND NOT EXISTS
       (SELECT FROM pg_depend WHERE classid = 'pg_constraint'::regclass AND objid = c.oid AND deptype = 'n')
       AND c.conbin::text NOT LIKE '%{SQLVALUEFUNCTION%' AND NOT EXISTS
       (SELECT FROM regexp_matches(c.conbin::text, 'funcid ([0-9]+)', 'g') f JOIN pg_proc u ON u.oid = f[1]::oid
        WHERE u.provolatile <> 'i')),
    '') AS checks,
  coalesce((SELECT format('OPERATOR(%s.=)', opcnamespace::regnamespace) FROM pg_opclass
            WHERE opcmethod = 403 AND opcintype = t.oid AND opcdefault), '=') AS equality,
  (SELECT relname FROM pg_class WHERE oid = t.typrelid AND relkind <> 'c') AS row_of,
  (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid) AS labels,
  ARRAY(SELECT xmin FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS label_xids,
  (SELECT array_agg(xmin) FROM (
     SELECT xmin, cmin, false AS is_gone FROM pg_enum WHERE enumtypid = t.oid UNION ALL
     SELECT xmin, cmin, attisdropped FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) parts
   HAVING count(DISTINCT concat(xmin, '.', cmin)) > 1 OR bool_or(is_gone)
     OR count(*) = 1 AND NOT bool_and(xmin = t.xmin)) AS edits,
  coalesce((SELECT json_agg(concat(oid, '.', xmin)) FROM pg_enum WHERE enumtypid = t.oid),
           (SELECT json_agg(relnatts::text) FROM pg_class WHERE oid = t.typrelid), '[]') AS stamps
FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace LEFT JOIN pg_proc p ON p.oid = t.typsend
WHERE t.oid = ANY ($1::oid[]))sql";

UserType describe(const Tuple& row) {
  const std::string form = row.text("typtype");
  UserType type{.id = row.oid("oid"),
                .schema = row.text("nspname"),
                .name = row.text("name"),
                .structure = row.text("structure"),
                .is_range = form == "r",
                .collations = nlohmann::json::parse(row.text("collations")),
                .extension = row.text("extension"),
                .row_of = {.schema = row.text("nspname"), .table = row.text("row_of")}};
  if (!row.is_null("labels")) type.labels = nlohmann::json::parse(row.text("labels"));
  type.stamps = nlohmann::json::parse(row.text("stamps"));
  if (form == "d") {
    type.create_statement =
        std::format("CREATE DOMAIN {} AS {}{}", type.name, type.structure, row.text("checks"));
  } else if (form == "e") {
    type.create_statement = std::format(
        "CREATE TYPE {} AS ENUM ({})", type.name,
        absl::StrJoin(type.labels, ", ", [](std::string* to, const auto& label) { *to += literal(label); }));
  } else if (!type.structure.empty()) {
    type.create_statement = std::format("CREATE TYPE {} AS {}", type.name, type.structure);
    type.create_statement.insert(type.create_statement.size() - 1, row.text("range_order"));
  }
  return type;
}

}  // namespace

void TypeCatalog::load(Connection& connection, std::vector<Oid> types) {
  while (true) {
    std::erase_if(types, [&](Oid type) { return types_.contains(type); });
    if (types.empty()) return;
    std::ranges::sort(types);
    types.erase(std::ranges::unique(types).begin(), types.end());
    const Result result = connection.query(kTypesQuery, {array_text(types)});
    if (std::cmp_not_equal(result.size(), types.size())) {
      throw Error(ErrorKind::transient, "A type was dropped while it was being read.", "Try again.");
    }
    types.clear();
    for (const Tuple row : result.tuples()) {
      const Type& type =
          types_[row.oid("oid")] = {.description = describe(row),
                                    .domain_base = row.oid("typbasetype"),
                                    .domain_modifier = static_cast<std::int32_t>(row.number("typtypmod")),
                                    .is_array = row.flag("is_array"),
                                    .delimiter = row.text("typdelim").front(),
                                    .send = row.text("send"),
                                    .equality = row.text("equality"),
                                    .parts = row.numbers("parts"),
                                    .label_xids = row.numbers("label_xids"),
                                    .edits = row.numbers("edits"),
                                    .digest = row.digest()};
      types.append_range(type.parts);
    }
  }
}

Oid TypeCatalog::base(Oid type) const {
  while (types_.at(type).domain_base != 0) type = types_.at(type).domain_base;
  return type;
}

Oid TypeCatalog::element_base(Oid type) const {
  const Type& found = types_.at(base(type));
  return base(found.is_array ? found.parts.front() : type);
}

Kind TypeCatalog::kind(Oid type) const {
  const auto* found = std::ranges::find(kKindTypes, base(type), &KindType::oid);
  return found == kKindTypes.end() ? Kind::text : static_cast<Kind>(found - kKindTypes.begin());
}

Shape TypeCatalog::shape(Oid type, std::int32_t modifier) const {
  const Type& found = types_.at(type);
  if (found.domain_base != 0) return shape(found.domain_base, found.domain_modifier);
  if (found.is_array) {
    const Oid element = found.parts.front();
    Shape array = shape(element, modifier);
    array.element = kind(element);
    array.delimiter = types_.at(element).delimiter;
    return array;
  }
  if (kind(type) != Kind::decimal || modifier < 0) return {};
  // Four is added to a precision of 16 bits and a signed scale of 11.
  const auto packed = static_cast<std::uint32_t>(modifier - 4);
  return {.precision = static_cast<int>(packed >> 16U),
          .scale = static_cast<int>((packed & 0x7FFU) ^ 1024U) - 1024};
}

BinaryForm TypeCatalog::binary_form(Oid type) const {
  const std::string& send = types_.at(base(type)).send;
  if (kind(type) != Kind::text || std::ranges::contains(kSendsText, send)) return BinaryForm::same;
  return send == "jsonb_send" ? BinaryForm::versioned_text : BinaryForm::other;
}

bool TypeCatalog::is_portable(Oid type) const {
  const Type& found = types_.at(base(type));
  return binary_form(type) == BinaryForm::same ||
         (std::ranges::contains(kPortableSends, found.send) &&
          std::ranges::all_of(found.parts, [&](Oid part) { return is_portable(part); }));
}

std::uint32_t TypeCatalog::collect_user_types(Oid type, std::vector<UserType>& into) const {
  const Type& found = types_.at(type);
  const UserType& description = found.description;
  if (description.schema == "pg_catalog" || description.schema == "information_schema") {
    if (description.extension.empty()) return 0;
  }
  // An array or a multirange comes into being with the type that it is made of.
  if (!found.parts.empty() && description.structure.empty())
    return collect_user_types(found.parts.front(), into);
  if (std::ranges::contains(into, type, &UserType::id)) return type;
  std::set<std::uint32_t> parts;
  for (const Oid part : found.parts) {
    const std::uint32_t id = collect_user_types(part, into);
    if (id == 0) continue;
    parts.insert(id);
    parts.insert_range(std::ranges::find(into, id, &UserType::id)->parts);
  }
  into.emplace_back(description).parts.assign_range(parts);
  return type;
}

Digest TypeCatalog::digest(Oid type) const {
  const Type& found = types_.at(type);
  return std::ranges::fold_left(found.parts, found.digest,
                                [&](Digest all, Oid part) { return mixed(all, digest(part)); });
}

KindType type_of(Kind kind) { return kKindTypes.at(static_cast<std::size_t>(kind)); }

std::string case_rules(Connection& connection) {
  const Result result = connection.run(R"sql(
SELECT CASE WHEN getdatabaseencoding() IN ('UTF8', 'LATIN1', 'LATIN9', 'WIN1252') THEN (
  SELECT upper(letters) || lower(letters)
  FROM (SELECT convert_from('\xc3a9c3896949', 'UTF8') COLLATE "default" AS letters OFFSET 0) sample) END AS sample)sql");
  return result.front().text("sample");
}

}  // namespace tc::pg
