#include "sources/postgres/capture/snapshot.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <ranges>

#include "clients/postgres/copy_out.h"
#include "io/clock.h"
#include "io/log.h"
#include "model/row_run.h"
#include "sources/postgres/capture/copy_plan.h"
#include "sources/postgres/capture/formulas.h"
#include "sources/postgres/decode/lsn.h"
#include "sources/postgres/decode/values.h"

namespace tc::pgsource {
namespace {

constexpr Duration kLongestWaitForWriters = 20s;

/// Waits for the transactions that have written to the table by now. What they wrote before the table was
/// published is not in the log, and one whose commit was already read may not be visible yet.
void wait_for_writers(pg::Connection& connection, const ChosenTable& table, Writers& writers,
                      const std::stop_token& stop) {
  if (!writers.xids)
    writers.xids = connection
                       .query(R"sql(
    WITH l AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT array_agg(DISTINCT x.transactionid::text) AS xids FROM l JOIN l x USING (virtualtransaction)
    WHERE l.relation = ANY ($1::oid[]) AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
      AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND x.locktype = 'transactionid' AND x.mode = 'ExclusiveLock')sql",
                              {pg::array_text(table.leaf_oids())})
                       .front()
                       .text("xids");
  const std::string xids = writers.xids.value_or("");
  Interval patience(writers.patience);
  for (int tries = 1; !xids.empty(); ++tries) {
    const pg::Result open = connection.query(
        "SELECT coalesce('process ' || pid, 'a prepared transaction') AS who FROM pg_locks "
        "WHERE transactionid = ANY ($1::xid[]) AND mode = 'ExclusiveLock' LIMIT 1",
        {xids});
    if (open.empty()) return;
    if (patience.due()) {
      // Only a commit that waits for a standby stays invisible for this long.
      if (writers.are_published &&
          connection.run("SHOW synchronous_standby_names").front().text("synchronous_standby_names").empty())
        return;
      throw Error(
          ErrorKind::transient,
          std::format("The copy of {} waits for {} in the source, which has written to it and is still open.",
                      table.schema.name.text(), open.front().text("who")),
          "Wait for that transaction, or commit or roll it back.");
    }
    sleep_for(backoff(tries, 1ms, 200ms), stop);
  }
}

/// A table or its schema has been dropped or renamed since the catalog was read.
bool is_gone(const pg::ServerError& error) {
  return error.sqlstate() == pg::sqlstate::kUndefinedTable ||
         error.sqlstate() == pg::sqlstate::kInvalidSchemaName;
}

/// Locking comes before the snapshot is taken, since TRUNCATE and rewrites do not heed snapshots.
std::string begin_and_lock(const std::vector<TableName>& leaves) {
  std::string sql = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;";
  for (const TableName& leaf : leaves)
    sql += std::format("LOCK TABLE ONLY {} IN ACCESS SHARE MODE;", pg::identifier(leaf));
  return sql;
}

/// What follows FROM. No lock keeps a schema from being renamed, so it fails with `is_gone` if the name has
/// become another table's. The planner settles that.
std::string rows_of(const Relation& leaf, std::string_view condition) {
  const std::string name = pg::identifier(leaf.name);
  return std::format(
      "ONLY {} WHERE CASE {}::regclass::oid WHEN {} THEN {} ELSE 'pg_catalog.gone'::text::regclass = 0 END",
      name, pg::literal(name), leaf.oid, condition);
}

std::string select_list(const Schema& schema, const ChosenTable& table, bool native) {
  std::vector<std::string> list;
  for (const auto& [column, form] : std::views::zip(schema.columns, table.forms)) {
    const std::string name = pg::identifier(column.name);
    // Only xml's cast is more exact than its output, which serves where rows need not equal the log's to be
    // found.
    if (form == pg::BinaryForm::same || (native && column.has_native_form)) {
      list.push_back(name);
    } else if (column.declared_type == "xml" && !schema.key.empty()) {
      list.push_back(name + "::text");
    } else {
      list.push_back(pg::output_text(name));
    }
  }
  return absl::StrJoin(list, ", ");
}

}  // namespace

/// A connection that is on record as holding a lock for a copy.
class Snapshots::Reader {
 public:
  Reader(Snapshots& owner, const std::stop_token& stop)
      : owner_(owner), connection_(owner.pool_.take(stop)), pid_(connection_->backend_pid()) {
    const std::scoped_lock lock(owner_.mutex_);
    owner_.readers_.insert(pid_);
  }
  ~Reader() {
    const std::scoped_lock lock(owner_.mutex_);
    owner_.readers_.erase(pid_);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  [[nodiscard]] pg::Connection& connection() const { return *connection_; }

  void finish() {
    connection_->run("COMMIT");
    owner_.pool_.give_back(std::move(connection_));
  }

 private:
  Snapshots& owner_;
  std::unique_ptr<pg::Connection> connection_;
  Oid pid_;
};

class Snapshots::Taken final : public TableSnapshot {
 public:
  Taken(Snapshots& owner, SchemaPtr schema, std::shared_ptr<const ChosenTable> table, Writers& writers,
        std::stop_token stop)
      : owner_(owner),
        schema_(std::move(schema)),
        table_(std::move(table)),
        stop_(std::move(stop)),
        leader_(std::make_unique<Reader>(owner, stop_)) {
    pg::Connection& connection = leader_->connection();
    wait_for_writers(connection, *table_, writers, stop_);
    std::vector<TableName> leaves;
    for (const Leaf& leaf : table_->leaves) leaves.push_back(leaf.relation.name);
    const pg::Result taken = connection.run(
        begin_and_lock(leaves) + "SELECT pg_current_snapshot() AS list, pg_export_snapshot() AS name");
    transactions_ = taken.front().text("list");
    visibility_ = Visibility(transactions_);
    name_ = taken.front().text("name");
    parts_ = plan_parts(connection, *table_);
    whole_from_ = position_of(owner_.parts_.control.write_marker());
  }

  [[nodiscard]] std::size_t parts() const override { return parts_.size(); }
  [[nodiscard]] std::int64_t expected_rows() const override {
    return std::ranges::fold_left(parts_ | std::views::transform(&Part::expected_rows), 0, std::plus());
  }
  [[nodiscard]] const std::string& transactions() const override { return transactions_; }
  [[nodiscard]] Position whole_from() const override { return whole_from_; }
  [[nodiscard]] bool holds(const Commit& commit) const override {
    return commit.position < whole_from_ && visibility_.sees(static_cast<Xid>(commit.txn));
  }

  void require_followable(const Schema& schema) override {
    for (const Leaf& leaf : table_->leaves) {
      for (const auto& formula : leaf.formulas) {
        if (find_column(schema.columns, schema_->columns[formula->column].id) != nullptr)
          require_fresh_values(leader_->connection(), *schema_, leaf.relation, *formula);
      }
    }
  }

  void add_computed(const Schema& schema) override {
    computed_ = ", " + pg::computed_text(schema);
    Schema wider = *schema_;
    wider.columns.emplace_back();  // Text. Without a form, `select_list` leaves it out.
    schema_ = std::make_shared<const Schema>(std::move(wider));
  }

  void read(std::size_t part, bool native, const RowSink& sink) override {
    if (parts_.size() == 1) return read_with(leader_->connection(), parts_[part], native, sink);
    // The import fails once the leader is gone. Until then its lock keeps the table as it is.
    Reader reader(owner_, stop_);
    std::vector<TableName> leaves;
    for (const Range& range : parts_[part].ranges) leaves.push_back(range.leaf->relation.name);
    try {
      reader.connection().run(begin_and_lock(leaves));
      reader.connection().run("SET TRANSACTION SNAPSHOT " + pg::literal(name_));
    } catch (const pg::ServerError&) {
      throw altered_at_copy(*schema_);  // The leader has given way to DDL.
    }
    read_with(reader.connection(), parts_[part], native, sink);
    reader.finish();
  }

  void release() override {
    leader_->finish();
    leader_.reset();
  }

 private:
  void read_with(pg::Connection& connection, const Part& part, bool native, const RowSink& sink) const try {
    const Charset& charset = owner_.parts_.charset;
    RowRun run(sink);
    const std::string columns = select_list(*schema_, *table_, native) + computed_;
    for (const Range& range : part.ranges) {
      const std::string query =
          std::format("SELECT {} FROM {}", columns, rows_of(range.leaf->relation, range.condition));
      pg::copy_out(connection, charset.is_raw(), query, [&](Row row) {
        run.add([&](std::string& rows) { append_copied_row(row, *schema_, charset.of(*schema_), rows); });
      });
    }
    run.flush();
  } catch (const pg::ServerError& error) {
    if (!is_gone(error)) throw;
    throw altered_at_copy(*schema_);
  }

  Snapshots& owner_;
  SchemaPtr schema_;
  /// The end of the select list.
  std::string computed_;
  std::shared_ptr<const ChosenTable> table_;
  std::stop_token stop_;
  std::unique_ptr<Reader> leader_;
  std::string transactions_;
  Visibility visibility_;
  std::string name_;
  std::vector<Part> parts_;
  Position whole_from_;
};

Snapshots::Snapshots(CaptureParts parts)
    : parts_(parts), pool_([&options = parts.options](const std::stop_token& stop) {
        // Without a TID scan, the server would read a whole table for each part rather than a range of it.
        return std::make_unique<pg::Connection>(
            options.endpoint, stop,
            std::format("{}SET lock_timeout = '2s'; SET max_parallel_workers_per_gather = 0; SET "
                        "enable_tidscan = on;",
                        pg::kKeepMemorySetting));
      }) {}

std::unique_ptr<Snapshot> Snapshots::take(const SchemaPtr& schema, const std::stop_token& stop) {
  const bool is_owner = parts_.role == Role::owner;
  std::shared_ptr<const ChosenTable> table = parts_.catalog.find(*schema);
  for (Interval patience(kLongestWaitForWriters); is_owner && table && table->has_new_leaves();) {
    if (patience.due()) {
      throw Error(ErrorKind::transient,
                  std::format("The copy of {} waits for a new partition to be read.", schema->name.text()),
                  "End any long transaction that has written to that partition, or has locked it.");
    }
    sleep_for(20ms, stop);
    table = parts_.catalog.find(*schema);
  }
  if (!table) throw altered_at_copy(*schema);
  Writers writers{.patience = is_owner ? kLongestWaitForWriters : 500ms, .are_published = !is_owner};
  std::unique_ptr<Snapshot> snapshot = take(schema, table, writers, stop);
  // A leaf that is seen later is loaded after `whole_from`.
  const std::shared_ptr<const ChosenTable> now = parts_.catalog.find(*schema);
  if (!now || now->leaf_oids() != table->leaf_oids() ||
      !std::ranges::equal(now->leaves, table->leaves, {}, &Leaf::membership, &Leaf::membership))
    throw altered_at_copy(*schema);
  return snapshot;
}

std::unique_ptr<TableSnapshot> Snapshots::take(const SchemaPtr& schema,
                                               const std::shared_ptr<const ChosenTable>& table,
                                               Writers& writers, const std::stop_token& stop) {
  try {
    return std::make_unique<Taken>(*this, schema, table, writers, stop);
  } catch (const pg::ServerError& error) {
    if (!is_gone(error)) throw;
    parts_.catalog.try_refresh();
    throw altered_at_copy(*schema);
  }
}

void Snapshots::give_way() {
  std::vector<Oid> readers;
  {
    const std::scoped_lock lock(mutex_);
    readers.assign_range(readers_);
  }
  if (readers.empty()) return pool_.close_idle();
  const pg::Result ended = parts_.control.with([&](pg::Connection& connection) {
    return connection.query(
        "SELECT pg_terminate_backend(blocker) FROM pg_locks, unnest(pg_blocking_pids(pid)) blocker "
        "WHERE NOT granted AND locktype = 'relation' AND blocker = ANY ($1::int[])",
        {pg::array_text(readers)});
  });
  if (!ended.empty())
    log::info("A copy gave way to DDL that waited for it in the source, and will start again.");
}

}  // namespace tc::pgsource
