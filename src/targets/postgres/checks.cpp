#include "targets/postgres/checks.h"

#include <algorithm>
#include <format>
#include <map>

#include "targets/postgres/ddl.h"
#include "targets/postgres/placement.h"
#include "targets/postgres/session.h"

namespace tc::pgtarget {
namespace {

/// The statement that would let us create things in `schema`.
std::string grant_to_create(pg::Connection& connection, const std::string& schema) {
  const pg::Result where = connection.query(
      "SELECT coalesce((SELECT format('USAGE, CREATE ON SCHEMA %I', nspname) FROM pg_namespace WHERE nspname "
      "= $1), "
      "format('CREATE ON DATABASE %I', current_database())) AS rights",
      {schema});
  return std::format("GRANT {} TO {}", where.front().text("rights"), pg::identifier(connection.role()));
}

/// Runs `attempt`, which makes `what` in `schema`, and rolls it back.
template <std::invocable Attempt>
std::optional<Finding> rehearse(pg::Connection& connection, const std::string& what,
                                const std::string& schema, Attempt attempt) {
  try {
    begin_ddl(connection);
    std::optional<Finding> finding = attempt();
    connection.run("ROLLBACK");
    return finding;
  } catch (const pg::ServerError& error) {
    if (error.kind() == ErrorKind::transient) throw;
    connection.run("ROLLBACK");
    Finding finding{.cause = std::format("Cannot create {}. {}", what, error.what()),
                    .fix = "Create what it needs in the target, or leave the table out with source.exclude."};
    if (error.sqlstate() == pg::sqlstate::kInsufficientPrivilege) {
      finding.fix = "Grant the right:";
      finding.statements = {grant_to_create(connection, schema)};
    }
    return finding;
  }
}

std::optional<Finding> make_table(pg::Connection& connection, const Options& options,
                                  const Destination& table, const std::optional<TargetTable>& existing) {
  const Placement placement = place(connection, options, *table.schema, existing);
  std::optional<Finding> finding = placement.refusal;
  if (!finding) finding = create_prerequisites(connection, table.name, *table.schema);
  if (!finding && placement.way == Placement::Way::create)
    create_table(connection, table.name, *table.schema, /*uses_lz4=*/false);
  return finding;
}

/// In two round trips if the tables are new. False if it takes a rehearsal of each to tell what is wrong.
bool is_all_well(pg::Connection& connection, const Options& options,
                 std::span<const Destination> tables) try {
  pg::TypeCatalog types;
  bool is_refused = false;
  for (const auto& [table, existing] : std::views::zip(tables, describe_tables(connection, types, tables))) {
    // A transaction each, as the server has room for few locks.
    begin_ddl(connection);
    is_refused = is_refused || make_table(connection, options, table, existing);
    connection.defer("ROLLBACK");
  }
  connection.drain();
  return !is_refused;
} catch (const pg::ServerError& error) {
  if (error.kind() == ErrorKind::transient) throw;
  connection.run("ROLLBACK");
  return false;
}

std::optional<Finding> check_table(pg::Connection& connection, const Options& options,
                                   const Destination& table) {
  return rehearse(connection, table.name.text(), table.name.schema, [&] {
    pg::TypeCatalog types;
    return make_table(connection, options, table,
                      describe_table(connection, types, table.name, *table.schema));
  });
}

}  // namespace

Findings check_target(pg::Connection& connection, const Options& options, const TargetCheck& request) {
  const pg::Result server = connection.run(
      std::format("SELECT current_setting('transaction_read_only')::bool AS is_read_only, {} AS identity",
                  pg::kDatabaseIdentity));
  if (server.front().flag("is_read_only"))
    return {{.cause = "The target is a standby, or is read-only.", .fix = "Point target.url at a primary."}};
  Findings findings;
  const auto add = [&](std::optional<Finding> finding) {
    if (finding && !std::ranges::contains(findings, *finding)) findings.push_back(std::move(*finding));
  };
  add(rehearse(connection, "the pipeline's state", options.state_schema, [&] {
    StateStore(options).create(connection);
    return std::optional<Finding>();
  }));
  if (!findings.empty() && findings.front().statements.empty()) return findings;

  const bool is_source = server.front().text("identity") == request.source.database_identity;
  // The source leaves the default state schema out by itself.
  for (const char* name : {"pipelines", "tables"}) {
    const TableName table{.schema = options.state_schema, .table = name};
    if (is_source && options.state_schema != Options().state_schema && request.source.tables.chooses(table))
      add(feedback(options, request.source.tables, table));
  }
  if (const std::string encoding = connection.server_encoding();
      encoding != "UTF8" && encoding != "SQL_ASCII") {
    add(Finding{.cause = std::format(
                    "The target's encoding is {}, so a table with a character that it lacks will be blocked.",
                    encoding),
                .fix = "Use a UTF8 database, unless the source has the same encoding.",
                .is_warning = true});
  }
  std::map<TableName, TableName> sources;
  std::vector<Destination> tables;
  for (const SchemaPtr& schema : request.tables) {
    const TableName destination = options.destination(schema->name);
    const auto [other, is_first] = sources.emplace(destination, schema->name);
    if (!is_first) {
      add(Finding{.cause = std::format("Both {} and {} would go to {} in the target.", other->second.text(),
                                       schema->name.text(), destination.text()),
                  .fix = "Put both {schema} and {table} in target.table, or leave one of them out."});
    } else if (auto loop =
                   is_source ? feedback(options, request.source.tables, schema->name) : std::nullopt) {
      add(std::move(loop));
    } else {
      tables.push_back({.name = destination, .schema = schema.get()});
    }
  }
  for (const std::span<const Destination> some : tables | std::views::chunk(kTablesDescribedAtOnce)) {
    if (is_all_well(connection, options, some)) continue;
    for (const Destination& table : some) add(check_table(connection, options, table));
  }
  return findings;
}

}  // namespace tc::pgtarget
