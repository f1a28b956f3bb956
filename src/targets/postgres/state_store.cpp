#include "targets/postgres/state_store.h"

#include <format>

#include "targets/postgres/ddl.h"
#include "targets/postgres/session.h"

namespace tc::pgtarget {
namespace {

constexpr std::int64_t kFormatVersion = 1;
/// On a state schema that we made, and so may drop.
constexpr std::string_view kSchemaComment = "The state of TwinCommit pipelines";

// A regclass follows its table through a dump and restore, where an OID would not.
constexpr std::string_view kCreateTables = R"sql(
CREATE TABLE {0} (
  pipeline text PRIMARY KEY, format_version int NOT NULL, epoch bigint NOT NULL,
  position text NOT NULL, resume text NOT NULL, updated_at timestamptz NOT NULL DEFAULT now());
CREATE TABLE {1} (
  pipeline text, source_schema text, source_table text, state text NOT NULL, reason text NOT NULL,
  fix text NOT NULL, copies bigint NOT NULL, rows_copied bigint NOT NULL, copied_at text NOT NULL,
  definition text NOT NULL, lineage text NOT NULL, resyncs_served bigint NOT NULL, last_change text NOT NULL,
  resyncs_requested bigint NOT NULL DEFAULT 0, relation regclass, created boolean NOT NULL DEFAULT false,
  PRIMARY KEY (pipeline, source_schema, source_table)))sql";

constexpr std::string_view kSelectOtherStates = R"sql(
SELECT c.oid::regclass AS name,
  NOT relrowsecurity AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS may_read
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relname = 'tables' AND relkind = 'r' AND nspname <> $1
  AND ARRAY(SELECT attname || ' ' || atttypid::regtype FROM pg_attribute WHERE attrelid = c.oid)
    @> '{pipeline text, source_schema text, source_table text, definition text, relation regclass, created boolean}')sql";

constexpr std::string_view kSaveRecord = R"sql(
INSERT INTO {} (pipeline, source_schema, source_table, state, reason, fix, copies, rows_copied, copied_at,
  definition, lineage, resyncs_served, last_change) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
ON CONFLICT (pipeline, source_schema, source_table) DO UPDATE SET state = $4, reason = $5, fix = $6, copies = $7,
  rows_copied = $8, copied_at = $9, definition = $10, lineage = $11, resyncs_served = $12, last_change = $13)sql";

constexpr std::string_view kRequestHeirs = R"sql(
WITH RECURSIVE heirs AS (
  SELECT inhrelid FROM pg_inherits WHERE inhparent = $1::oid
  UNION SELECT i.inhrelid FROM pg_inherits i JOIN heirs ON i.inhparent = heirs.inhrelid),
asked AS (UPDATE {} SET resyncs_requested = resyncs_requested + 1
  WHERE state <> 'dropped' AND relation IN (TABLE heirs) RETURNING relation::oid)
SELECT EXISTS (TABLE asked) AS has_asked, EXISTS (TABLE heirs EXCEPT TABLE asked) AS has_others)sql";

/// Enqueues a statement that must hit one row.
void enqueue_for_one_row(pg::Connection& connection, const std::string& sql,
                         std::initializer_list<std::string> texts) {
  std::vector<pg::Parameter> parameters;
  for (const std::string& text : texts) parameters.push_back({.bytes = text});
  connection.enqueue(sql, parameters, [side = connection.side()](const pg::Result& result) {
    result.check(side, pg::Rows::none);
    if (result.affected() != 1) {
      throw Error(ErrorKind::transient,
                  "Another instance has taken the pipeline over, or its state was removed.",
                  "Nothing: this instance commits no more until it owns the pipeline again.");
    }
  });
}

TableName source_name(const pg::Tuple& row) {
  return {.schema = row.text("source_schema"), .table = row.text("source_table")};
}

std::optional<Claim> claim_of(const pg::Result& result) {
  if (result.empty()) return std::nullopt;
  const pg::Tuple row = result.front();
  return Claim{.pipeline = row.text("pipeline"),
               .source = source_name(row),
               .created = row.flag("created"),
               .definition = row.text("definition")};
}

std::vector<TableRecord> records_of(const pg::Result& result) {
  std::vector<TableRecord> found;
  for (const pg::Tuple row : result.tuples()) {
    found.push_back({.name = source_name(row),
                     .state = parse_table_state(row.text("state")),
                     .reason = row.text("reason"),
                     .fix = row.text("fix"),
                     .copies = row.number("copies"),
                     .rows_copied = row.number("rows_copied"),
                     .copied_at = Position::parse(row.text("copied_at")),
                     .definition = row.text("definition"),
                     .last_change = row.text("last_change"),
                     .lineage = row.text("lineage"),
                     .resyncs_requested = row.number("resyncs_requested"),
                     .resyncs_served = row.number("resyncs_served")});
  }
  return found;
}

/// From the results of `state_queries`.
std::optional<PipelineState> state_of(std::span<const pg::Result> results) {
  if (results[0].empty()) return std::nullopt;
  const pg::Tuple row = results[0].front();
  return PipelineState{
      .checkpoint = {.position = Position::parse(row.text("position")), .resume = row.text("resume")},
      .tables = records_of(results[1])};
}

std::string select_state_table(const Options& options) {
  return std::format(
      "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = {} AND relname = "
      "'pipelines'",
      pg::literal(options.state_schema));
}

}  // namespace

StateStore::StateStore(const Options& options)
    : options_(options),
      pipelines_(pg::identifier({.schema = options.state_schema, .table = "pipelines"})),
      tables_(pg::identifier({.schema = options.state_schema, .table = "tables"})) {}

bool StateStore::exists(pg::Connection& connection) const {
  return !connection.run(select_state_table(options_)).empty();
}

bool StateStore::has_pipeline(pg::Connection& connection) const {
  if (!exists(connection)) return false;
  const pg::Result result = connection.query(
      std::format("SELECT format_version FROM {} WHERE pipeline = $1", pipelines_), {options_.pipeline});
  if (result.empty()) return false;
  if (const std::int64_t version = result.front().number("format_version"); version != kFormatVersion) {
    throw Error(ErrorKind::needs_operator,
                std::format("The pipeline's state has format version {}, and this release reads version {}.",
                            version, kFormatVersion),
                "Use the release of TwinCommit that wrote it, or a later one.");
  }
  return true;
}

std::optional<PipelineState> StateStore::load(pg::Connection& connection) const {
  return has_pipeline(connection) ? state_of(connection.query_all(state_queries())) : std::nullopt;
}

std::vector<pg::Query> StateStore::state_queries() const {
  return {{.sql = std::format("SELECT position, resume FROM {} WHERE pipeline = $1", pipelines_),
           .parameters = {options_.pipeline}},
          {.sql = select_records("true"), .parameters = {options_.pipeline}}};
}

Position StateStore::position(pg::Connection& connection) const {
  const pg::Result result = connection.query(
      std::format("SELECT position FROM {} WHERE pipeline = $1", pipelines_), {options_.pipeline});
  return result.empty() ? Position() : Position::parse(result.front().text("position"));
}

std::string StateStore::select_records(std::string_view condition) const {
  return std::format("SELECT * FROM {} WHERE pipeline = $1 AND {} ORDER BY source_schema, source_table",
                     tables_, condition);
}

void StateStore::create(pg::Connection& connection) const {
  create_schema(
      connection, options_.state_schema,
      std::format("COMMENT ON SCHEMA {} IS '{}';", pg::identifier(options_.state_schema), kSchemaComment));
  connection.defer(do_block(std::format("IF NOT EXISTS ({}) THEN {}; END IF;", select_state_table(options_),
                                        std::format(kCreateTables, pipelines_, tables_))));
}

Inheritance StateStore::take_over(pg::Connection& connection) const {
  begin_ddl(connection);
  create(connection);
  // A first epoch from the clock is above those of a pipeline of the same name that was dropped.
  std::vector<pg::Query> queries{
      {.sql = std::format("INSERT INTO {} AS p VALUES ($1, {}, extract(epoch FROM now()) * 1000, $2, '') "
                          "ON CONFLICT (pipeline) DO UPDATE SET epoch = p.epoch + 1 RETURNING epoch",
                          pipelines_, kFormatVersion),
       .parameters = {options_.pipeline, Position().text()}},
      {.sql = "COMMIT"},
      {.sql = std::format("SELECT source_schema, source_table, nspname, relname FROM {} JOIN pg_class c ON "
                          "c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace WHERE pipeline = $1",
                          tables_),
       .parameters = {options_.pipeline}}};
  queries.append_range(state_queries());
  const std::vector<pg::Result> results = connection.query_all(queries);
  Inheritance found{.epoch = results[0].front().number("epoch"),
                    .state = state_of(std::span(results).subspan(3)).value_or(PipelineState())};
  for (const pg::Tuple row : results[2].tuples())
    found.copies[source_name(row)] = {.schema = row.text("nspname"), .table = row.text("relname")};
  return found;
}

void StateStore::drop(pg::Connection& connection) const {
  begin_ddl(connection);
  if (exists(connection)) {
    for (const std::string& table : {tables_, pipelines_}) {
      connection.query(std::format("DELETE FROM {} WHERE pipeline = $1", table), {options_.pipeline});
    }
    const pg::Result unused = connection.query(
        std::format(
            "SELECT obj_description(n.oid, 'pg_namespace') = $2 AND (SELECT count(*) FROM pg_depend WHERE "
            "  refclassid = 'pg_namespace'::regclass AND refobjid = n.oid) = 2 AS whole_schema "
            "FROM pg_namespace n JOIN pg_class c ON c.oid = $3::regclass "
            "WHERE nspname = $1 AND pg_has_role(c.relowner, 'USAGE') AND NOT EXISTS (SELECT FROM {})",
            pipelines_),
        {options_.state_schema, std::string(kSchemaComment), pipelines_});
    if (!unused.empty()) {
      connection.run(std::format("DROP TABLE {}, {}", tables_, pipelines_));
      if (unused.front().flag("whole_schema"))
        connection.run("DROP SCHEMA " + pg::identifier(options_.state_schema));
    }
  }
  connection.run("COMMIT");
}

void StateStore::save(pg::Connection& connection, Epoch epoch, const Checkpoint& checkpoint) const {
  enqueue_for_one_row(
      connection,
      std::format(
          "UPDATE {} SET position = $3, resume = $4, updated_at = now() WHERE pipeline = $1 AND epoch = $2",
          pipelines_),
      {options_.pipeline, std::to_string(epoch), checkpoint.position.text(), checkpoint.resume});
}

void StateStore::save(pg::Connection& connection, const TableRecord& record) const {
  enqueue_for_one_row(
      connection, std::format(kSaveRecord, tables_),
      {options_.pipeline, record.name.schema, record.name.table, std::string(to_string(record.state)),
       record.reason, record.fix, std::to_string(record.copies), std::to_string(record.rows_copied),
       record.copied_at.text(), record.definition, record.lineage, std::to_string(record.resyncs_served),
       record.last_change});
}

void StateStore::save_copy(pg::Connection& connection, Epoch epoch, const TableRecord& record,
                           bool created) const {
  enqueue_for_one_row(connection,
                      std::format("SELECT FROM {} WHERE pipeline = $1 AND epoch = $2 FOR SHARE", pipelines_),
                      {options_.pipeline, std::to_string(epoch)});
  save(connection, record);
  enqueue_for_one_row(connection,
                      std::format("UPDATE {} SET relation = $4, created = $5 "
                                  "WHERE pipeline = $1 AND source_schema = $2 AND source_table = $3",
                                  tables_),
                      {options_.pipeline, record.name.schema, record.name.table,
                       pg::identifier(options_.destination(record.name)), created ? "t" : "f"});
}

std::optional<Claim> StateStore::claim_on(pg::Connection& connection, pg::Oid relation,
                                          const TableName& source) const {
  if (!exists(connection)) return std::nullopt;
  // That of a table that was dropped keeps its OID through a dump, and another table may then have that.
  return claim_of(
      connection.query(std::format("SELECT * FROM {} WHERE relation = $1::oid "
                                   "ORDER BY (pipeline, source_schema, source_table) <> ($2, $3, $4)",
                                   tables_),
                       {std::to_string(relation), options_.pipeline, source.schema, source.table}));
}

std::optional<Claim> StateStore::claim_elsewhere(pg::Connection& connection, pg::Oid relation) const {
  const pg::Result others = connection.query(std::string(kSelectOtherStates), {options_.state_schema});
  for (const pg::Tuple other : others.tuples()) {
    if (!other.flag("may_read")) continue;
    const std::string sql = std::format("SELECT * FROM ONLY {} WHERE relation = $1::oid", other.text("name"));
    if (auto claim = claim_of(connection.query(sql, {std::to_string(relation)}))) return claim;
  }
  return std::nullopt;
}

std::optional<Claim> StateStore::claim_on_relative(pg::Connection& connection, pg::Oid relation) const {
  if (!exists(connection)) return std::nullopt;
  return claim_of(connection.query(
      std::format("SELECT * FROM {} WHERE relation <> $1::oid AND state <> 'dropped' AND relation IN "
                  "(SELECT relid FROM pg_partition_ancestors($1::oid) UNION SELECT relid FROM "
                  "pg_partition_tree($1::oid))",
                  tables_),
      {std::to_string(relation)}));
}

std::vector<std::optional<Claim>> StateStore::own_claims(pg::Connection& connection,
                                                         std::span<const TableName> sources) const {
  const std::string sql = std::format(
      "SELECT * FROM {} WHERE pipeline = $1 AND source_schema = $2 AND source_table = $3 "
      "AND relation = (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE "
      "nspname = $4 AND relname = $5)",
      tables_);
  std::vector<pg::Query> queries;
  for (const TableName& source : sources) {
    const TableName destination = options_.destination(source);
    queries.push_back({.sql = sql,
                       .parameters = {options_.pipeline, source.schema, source.table, destination.schema,
                                      destination.table}});
  }
  return connection.query_all(queries) | std::views::transform(claim_of) | std::ranges::to<std::vector>();
}

std::vector<TableRecord> StateStore::awaiting_resync(pg::Connection& connection) const {
  return records_of(
      connection.query(select_records("resyncs_requested > resyncs_served"), {options_.pipeline}));
}

void StateStore::request_resync(pg::Connection& connection, std::span<const TableName> tables) const {
  std::vector<std::string> schemas;
  std::vector<std::string> names;
  for (const TableName& table : tables) {
    schemas.push_back(table.schema);
    names.push_back(table.table);
  }
  // Locking the pipeline's row first, as each commit does, rules out a deadlock with one.
  connection.run("BEGIN");
  connection.query(std::format("SELECT FROM {} WHERE pipeline = $1 FOR UPDATE", pipelines_),
                   {options_.pipeline});
  connection.query(
      std::format("UPDATE {} SET resyncs_requested = resyncs_requested + 1 WHERE pipeline = $1 AND "
                  "(source_schema, source_table) IN (SELECT unnest($2::text[]), unnest($3::text[]))",
                  tables_),
      {options_.pipeline, pg::array_text(schemas), pg::array_text(names)});
  connection.run("COMMIT");
}

Heirs StateStore::request_resync_of_heirs(pg::Connection& connection, pg::Oid relation) const {
  const pg::Result heirs = connection.query(std::format(kRequestHeirs, tables_), {std::to_string(relation)});
  if (heirs.front().flag("has_others") &&
      !connection.query(std::string(kSelectOtherStates), {options_.state_schema}).empty())
    return Heirs::out_of_reach;
  return heirs.front().flag("has_asked") ? Heirs::asked : Heirs::none;
}

}  // namespace tc::pgtarget
