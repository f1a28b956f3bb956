#include "targets/postgres/ddl.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <set>

#include "io/log.h"
#include "targets/postgres/columns.h"
#include "targets/postgres/computed.h"
#include "targets/postgres/session.h"
#include "targets/postgres/table.h"

namespace tc::pgtarget {
namespace {

/// With room on its page, an update touches no index.
constexpr const char* kRoomForUpdates = " WITH (fillfactor = 90)";
constexpr auto kUnlimitedTypes =
    std::to_array<std::string_view>({"text", "character varying", "json", "jsonb", "xml", "bytea"});
/// A short value stays in its row, and lz4 leaves it a little longer than pglz. This many fit a page.
constexpr std::size_t kMostColumnsForLz4 = 120;

bool has_schema(pg::Connection& connection, const std::string& name) {
  return !connection.query("SELECT FROM pg_namespace WHERE nspname = $1", {name}).empty();
}

Finding missing_extension(pg::Connection& connection, const UserType& type) {
  const std::string extension = pg::identifier(type.extension);
  const std::string schema = pg::identifier(type.schema);
  Finding finding{
      .cause = std::format("The target lacks the type {}, of the extension {}.", type.name, type.extension),
      .fix = "Install the extension there, in the schema that it has in the source:"};
  if (!has_schema(connection, type.schema))
    finding.statements.push_back("CREATE SCHEMA IF NOT EXISTS " + schema);
  if (connection.query("SELECT FROM pg_extension WHERE extname = $1", {type.extension}).empty()) {
    finding.statements.push_back(
        std::format("CREATE EXTENSION IF NOT EXISTS {} SCHEMA {} CASCADE", extension, schema));
  } else {
    finding.statements.clear();
    finding.fix = std::format("Update that extension in the target, or move it to the schema {}.", schema);
  }
  return finding;
}

/// Empty unless the target has that collation.
std::string collation_clause(pg::Connection& connection, const std::string& collation) {
  return has_collation(connection, collation) ? " COLLATE " + collation : "";
}

/// Whether the labels that both enums have sort alike.
bool has_same_order(const UserType& one, const UserType& other) {
  const auto shared = [](const UserType& of, const UserType& with) {
    const std::set<std::string_view> others(with.labels.begin(), with.labels.end());
    std::vector<std::string> labels = of.labels;
    std::erase_if(labels, [&](const std::string& label) { return !others.contains(label); });
    return labels;
  };
  return shared(one, other) == shared(other, one);
}

/// The parts, as UserType::collations names them, that sort otherwise than the target could make them.
std::set<std::string> otherwise_sorted(pg::Connection& connection, const UserType& wanted,
                                       const UserType& present) {
  std::set<std::string> parts;
  if (!has_same_order(wanted, present)) parts.emplace();
  auto found = present.collations;
  for (const auto& [part, collation] : wanted.collations) {
    const auto own = found.extract(part);
    if ((!own || own.mapped() != collation) && has_collation(connection, collation)) parts.insert(part);
  }
  parts.insert_range(found | std::views::keys);
  return parts;
}

bool is_range_of_it(const Schema& schema, const UserType& type) {
  return std::ranges::any_of(schema.user_types, [&](const UserType& range) {
    return range.is_range && range.id != type.id && range.is_made_of(type.id);
  });
}

void add_labels(pg::Connection& connection, const UserType& wanted, const UserType& present) {
  std::string before;
  for (const std::string& label : wanted.labels | std::views::reverse) {
    if (!std::ranges::contains(present.labels, label)) {
      connection.run(std::format("ALTER TYPE {} ADD VALUE {}{}", wanted.name, pg::literal(label), before));
    }
    before = " BEFORE " + pg::literal(label);
  }
}

std::optional<Finding> create_type(pg::Connection& connection, const UserType& type, const Schema& schema) {
  const pg::Oid oid = connection.query("SELECT to_regtype($1)::oid AS oid", {type.name}).front().oid("oid");
  if (oid == 0) {
    if (!type.extension.empty()) return missing_extension(connection, type);
    if (type.create_statement.empty()) {
      return Finding{.cause = std::format("The target lacks the type {}.", type.name),
                     .fix = "Create it there as it is in the source."};
    }
    create_schema(connection, type.schema);
    const auto own = type.collations.find("");
    connection.run(type.create_statement +
                   collation_clause(connection, own == type.collations.end() ? "" : own->second));
    for (const auto& [attribute, collation] : type.collations) {
      if (!attribute.empty() && has_collation(connection, collation))
        connection.run(
            std::format("ALTER TYPE {} ALTER ATTRIBUTE {} COLLATE {}", type.name, attribute, collation));
    }
    return std::nullopt;
  }
  pg::TypeCatalog types;
  types.load(connection, {oid});
  const UserType& present = types.description(oid);
  if (present.structure != type.structure) {
    return Finding{.cause = std::format("The type {} is {} in the target, and {} in the source.", type.name,
                                        present.structure, type.structure),
                   .fix = "Alter it to match, or drop it and the tables that use it from the target."};
  }
  for (const std::string& part : otherwise_sorted(connection, type, present)) {
    Finding finding{
        .cause = std::format("The type {} has another order or collation in the target than in the source.",
                             type.name),
        .fix = "Drop it and the tables that use it from the target."};
    if (is_range_of_it(schema, type) || computes_by_order(schema, type, part)) return finding;
    if (part.empty()) log::warning(finding.cause, {.table = schema.name.text(), .fix = finding.fix});
  }
  add_labels(connection, type, present);
  return std::nullopt;
}

std::string collation_clause(pg::Connection& connection, const Schema& schema, const Column& column) {
  return schema.dialect == pg::kDialect ? collation_clause(connection, column.collation) : "";
}

std::string type_name(const pg::Connection& connection, const Schema& schema, const Column& column) {
  // There a length counts bytes.
  if (schema.dialect != pg::kDialect && column.kind == Kind::text &&
      connection.server_encoding() == "SQL_ASCII")
    return "text";
  return wanted_type(schema, column);
}

std::string column_definition(pg::Connection& connection, const Schema& schema, const Column& column,
                              bool uses_lz4) {
  const std::string type = type_name(connection, schema, column);
  return std::format("{} {}{}{}", pg::identifier(column_name(schema, column)), type,
                     uses_lz4 && std::ranges::contains(kUnlimitedTypes, type) ? " COMPRESSION lz4" : "",
                     collation_clause(connection, schema, column));
}

}  // namespace

bool has_collation(pg::Connection& connection, const std::string& name) {
  return !name.empty() && !connection.query("SELECT WHERE to_regcollation($1) IS NOT NULL", {name}).empty();
}

// CREATE SCHEMA IF NOT EXISTS would take the right to create it even if it is there.
void create_schema(pg::Connection& connection, const std::string& name, std::string_view more) {
  connection.defer(do_block(std::format(
      "IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = {}) THEN CREATE SCHEMA {}; {} END IF;",
      pg::literal(name), pg::identifier(name), more)));
}

std::optional<Finding> create_prerequisites(pg::Connection& connection, const TableName& destination,
                                            const Schema& schema) {
  create_schema(connection, destination.schema);
  if (schema.dialect != pg::kDialect) return std::nullopt;
  for (const UserType& type : schema.user_types) {
    if (auto finding = create_type(connection, type, schema)) return finding;
  }
  return std::nullopt;
}

std::string type_clause(pg::Connection& connection, const Schema& schema, const Column& column) {
  return type_name(connection, schema, column) + collation_clause(connection, schema, column);
}

void create_table(pg::Connection& connection, const TableName& name, const Schema& schema, bool uses_lz4) {
  uses_lz4 = uses_lz4 && schema.columns.size() + schema.computed.size() <= kMostColumnsForLz4;
  std::map<std::uint32_t, std::string> columns;
  for (std::size_t at = 0; at < schema.columns.size(); ++at) {
    const Column& column = schema.columns[at];
    // A long key may fit an index only with the source's compression, which is likely the default.
    columns[column.id] = column_definition(connection, schema, column, uses_lz4 && !schema.is_key(at));
  }
  for (const Column& column : schema.computed) {
    const bool is_virtual = column.is_virtual && connection.server_version() >= 180000;
    columns[column.id] = std::format("{} GENERATED ALWAYS AS ({}) {}",
                                     column_definition(connection, schema, column, /*uses_lz4=*/false),
                                     column.expression, is_virtual ? "VIRTUAL" : "STORED");
  }
  // Adding the key would otherwise read the table once more, and name these after the staging table.
  for (const std::size_t index : schema.key) {
    const Column& column = schema.columns[index];
    columns[column.id] +=
        std::format(" CONSTRAINT {} NOT NULL", pg::identifier(column_name(schema, column) + "_not_null"));
  }
  connection.defer(std::format("CREATE TABLE {} ({}){}", pg::identifier(name),
                               absl::StrJoin(columns | std::views::values, ", "),
                               schema.key.empty() ? "" : kRoomForUpdates));
}

void add_key(pg::Connection& connection, const TableName& name, const Schema& schema) {
  if (schema.key.empty()) return;
  const std::string columns = absl::StrJoin(schema.key, ", ", [&](std::string* to, std::size_t column) {
    *to += pg::identifier(column_name(schema, schema.columns[column]));
  });
  connection.run(std::format("ALTER TABLE {} ADD PRIMARY KEY ({})", pg::identifier(name), columns));
}

}  // namespace tc::pgtarget
