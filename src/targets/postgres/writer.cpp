#include "targets/postgres/writer.h"

#include <algorithm>
#include <atomic>
#include <format>

#include "io/crash_point.h"
#include "targets/postgres/alter.h"
#include "targets/postgres/copy.h"
#include "targets/postgres/ddl.h"
#include "targets/postgres/placement.h"
#include "targets/postgres/session.h"
#include "targets/postgres/table_writer.h"

// Liveness: the server ends the lease's session when the owner dies, or stays silent for too long, and that
// frees the owner lock. Safety: the next owner raises the epoch, which every commit checks.

namespace tc::pgtarget {
namespace {

/// For a new pipeline's first copies.
constexpr std::size_t kMostSessionsAhead = 4;

class PostgresWriter final : public Writer {
 public:
  PostgresWriter(const Options& options, pg::Pool& sessions, std::unique_ptr<pg::Connection> lease,
                 ServerTraits server, std::stop_token stop)
      : options_(options),
        sessions_(sessions),
        server_(std::move(server)),
        stop_(std::move(stop)),
        store_(options),
        lease_(std::move(lease)),
        pool_([this](const std::stop_token& token) { return open_writing_session(token); }) {
    end_earlier_writers();
  }
  ~PostgresWriter() override { sessions_.clear(); }
  PostgresWriter(const PostgresWriter&) = delete;
  PostgresWriter& operator=(const PostgresWriter&) = delete;

  std::vector<TableRecord> renew() override {
    pool_.close_idle();
    sessions_.close_idle();
    const std::scoped_lock lock(state_mutex_);
    if (has_state_) return store_.awaiting_resync(*lease_);
    lease_->run("SELECT");
    return {};
  }

  bool is_new() override {
    const std::scoped_lock lock(state_mutex_);
    if (!is_stored_) is_stored_ = store_.has_pipeline(*lease_);
    if (!is_stored_) sessions_.open_ahead(1 + std::min(options_.snapshot_workers, kMostSessionsAhead));
    return !is_stored_;
  }

  PipelineState open() override {
    // Fails on a format that this release cannot read, or if the lease was lost during a new pipeline's
    // check.
    std::ignore = is_new();
    connection_ = open_writing_session(stop_);
    // A copy waits for this connection in a way that the server's search for deadlocks cannot see.
    connection_->defer("SET lock_timeout = '2min'");
    drop_staging_tables(*connection_, options_);
    Inheritance found = store_.take_over(*connection_);
    epoch_ = found.epoch;
    copies_ = std::move(found.copies);
    has_state_ = true;
    return std::move(found.state);
  }

  void meet(const SourceScope& source) override {
    if (source.database_identity == server_.identity) read_back_ = source.tables;
  }

  std::string lost_reason(const TableName& table) override {
    const auto found = copies_.find(table);
    if (found == copies_.end()) return "its copy is gone from the target";
    return found->second == options_.destination(table) ? "" : "its place in the target has changed";
  }

  // A table and its indexes take about three, and half are left to others.
  [[nodiscard]] std::size_t most_tables_in_batch() const override { return server_.most_locks / 6; }

  void write(std::span<const TableRun> runs) override {
    begin();
    for (const auto some : runs | std::views::chunk(kTablesDescribedAtOnce)) make_table_writers(some);
    for (const TableRun& run : runs) {
      tables_.at(run.schema->name)->apply(run.records);
      written_[run.schema->name] = run.schema;
    }
  }

  void commit(const Checkpoint& checkpoint, std::span<const TableRecord> changed) override {
    begin();
    store_.save(*connection_, epoch_, checkpoint);
    for (const TableRecord& record : changed) store_.save(*connection_, record);
    require_written_fit();
    // A new copy can change the table. Its record is saved before that, since it is not streaming then.
    for (const TableRecord& record : changed) {
      if (record.state != TableState::streaming) tables_.erase(record.name);
    }
    // Every count of rows is checked before the commit is sent.
    connection_->drain();
    connection_->run("COMMIT", pg::Rows::users);
    in_transaction_ = false;
  }

  std::string alter(const SchemaChange& change, const TableRecord& record) override try {
    tables_.erase(record.name);
    const TableName destination = options_.destination(record.name);
    Schema before = *change.from;
    before.dialect = change.to->dialect;
    const std::optional<TargetTable> table = describe_table(*connection_, types_, destination, before);
    const std::optional<Claim> claim = store_.own_claims(*connection_, {&record.name, 1}).front();
    if (!table || table->misfit || !claim) return "its copy was changed in the target too";

    // A new enum label is of no use before it is committed.
    begin_ddl(*connection_);
    const bool lacks_type = create_prerequisites(*connection_, destination, *change.to).has_value();
    connection_->run("COMMIT");
    if (lacks_type) return "it needs a type that the target does not have";

    connection_->run("BEGIN");
    alter_table(*connection_, destination, *table, change, claim->created);
    store_.save_copy(*connection_, epoch_, record, claim->created);
    connection_->drain();
    // A rename passes to heirs, which would seem to fit once the old name is used again.
    const Heirs heirs = !table->is_partitioned && renames_a_column(change)
                            ? store_.request_resync_of_heirs(*connection_, table->oid)
                            : Heirs::none;
    if (heirs == Heirs::out_of_reach) {
      connection_->run("ROLLBACK");
      return "a rename would pass to a table that inherits from it in the target, and that may be a copy "
             "under another state schema";
    }
    crash_point(Step::alteration_begun);
    connection_->run("COMMIT");
    if (heirs == Heirs::asked) {
      // Starting again reads the requests before anything else is written.
      throw Error(ErrorKind::transient,
                  std::format("A column of {} was renamed, and so in the copies that inherit from it.",
                              destination.text()),
                  "Nothing: those are copied again.");
    }
    return {};
  } catch (const pg::ServerError& error) {
    if (error.kind() == ErrorKind::transient) throw;
    connection_->run("ROLLBACK");
    return std::format("it could not be altered ({})", error.what());
  }

  std::unique_ptr<Copy> begin_copy(const SchemaPtr& schema, std::size_t parts, Position /*after*/,
                                   std::stop_token stop) override {
    if (const auto loop = read_back_ ? feedback(options_, *read_back_, schema->name) : std::nullopt)
      throw TableError(schema->name, loop->cause, loop->fix);
    return pgtarget::begin_copy({.options = options_,
                                 .store = store_,
                                 .pool = pool_,
                                 .epoch = epoch_,
                                 .uses_lz4 = server_.uses_lz4,
                                 .rescued_values = rescued_values_},
                                schema, parts, stop);
  }

  std::uint64_t take_rescued_count() override { return rescued_values_.exchange(0); }

  void drop() override {
    {
      const std::scoped_lock lock(state_mutex_);
      has_state_ = false;
      lease_->drain();
    }
    connection_.reset();
    const auto connection = sessions_.take(stop_);
    drop_staging_tables(*connection, options_);
    store_.drop(*connection);
  }

 private:
  [[nodiscard]] std::unique_ptr<pg::Connection> open_writing_session(const std::stop_token& stop) const {
    std::unique_ptr<pg::Connection> connection = sessions_.take(stop);
    connection->defer(std::format("SELECT pg_advisory_lock_shared({})", lock_key(Lock::writers, options_)));
    return connection;
  }

  /// Deferred. They may hold locks, in a long statement or on behalf of a frozen process. Another role's
  /// sessions end when their client does, and the epoch keeps them from committing.
  void end_earlier_writers() {
    lease_->defer(do_block(
        std::format("PERFORM pg_terminate_backend(pid) FROM {}; EXCEPTION WHEN insufficient_privilege THEN",
                    lock_holders(Lock::writers, options_))));
  }

  void begin() {
    if (!std::exchange(in_transaction_, true)) connection_->defer("BEGIN");
  }

  /// Before a commit, whose locks then keep the tables as they are. Users may have altered one since it was
  /// described.
  void require_written_fit() {
    if (written_.empty()) return;
    const auto schemas = std::exchange(written_, {}) | std::views::values | std::ranges::to<std::vector>();
    std::vector<const TargetTable*> tables;
    tables.reserve(schemas.size());
    for (const SchemaPtr& schema : schemas) tables.push_back(&tables_.at(schema->name)->table());
    std::vector<TableRun> altered;
    std::vector<TableName> computed_alike;
    for (const std::size_t at : find_altered(*connection_, tables)) {
      if (tables[at]->other_expression.empty()) computed_alike.push_back(schemas[at]->name);
      tables_.erase(schemas[at]->name);
      altered.push_back({.schema = schemas[at]});
    }
    for (const auto some : altered | std::views::chunk(kTablesDescribedAtOnce)) make_table_writers(some);
    for (const TableName& name : computed_alike) {
      if (tables_.at(name)->table().other_expression.empty()) continue;
      throw TableError(
          name,
          std::format("A generated column of {} has got another expression in the target.", name.text()),
          "Declare it as the source does.");
    }
  }

  /// For the tables that have none yet.
  void make_table_writers(std::span<const TableRun> runs) {
    std::vector<SchemaPtr> schemas;
    std::vector<TableName> sources;
    std::vector<Destination> destinations;
    for (const TableRun& run : runs) {
      if (tables_.contains(run.schema->name)) continue;
      schemas.push_back(run.schema);
      sources.push_back(run.schema->name);
      destinations.push_back({.name = options_.destination(run.schema->name), .schema = run.schema.get()});
    }
    if (schemas.empty()) return;
    auto tables = describe_tables(*connection_, types_, destinations);
    const auto claims = store_.own_claims(*connection_, sources);
    for (auto [schema, table, claim] : std::views::zip(schemas, tables, claims)) {
      if (!table || !claim) {
        throw TableError(schema->name,
                         std::format("The copy of {} is gone from the target.", schema->name.text()),
                         "Let nothing else drop or rename that table in the target.");
      }
      tables_.emplace(schema->name, std::make_unique<TableWriter>(*connection_, schema, std::move(*table),
                                                                  claim->created, rescued_values_));
    }
  }

  const Options& options_;
  pg::Pool& sessions_;
  ServerTraits server_;
  /// What the source reads, if it is this database.
  std::optional<TableFilter> read_back_;
  std::stop_token stop_;
  StateStore store_;

  /// Guards the lease's connection, and keeps the state from being dropped while that reads it.
  std::mutex state_mutex_;
  std::unique_ptr<pg::Connection> lease_;
  bool is_stored_ = false;
  std::atomic<bool> has_state_ = false;

  Epoch epoch_ = 0;
  std::map<TableName, TableName> copies_;
  pg::Pool pool_;
  std::unique_ptr<pg::Connection> connection_;
  bool in_transaction_ = false;
  pg::TypeCatalog types_;
  std::atomic<std::uint64_t> rescued_values_ = 0;
  std::map<TableName, std::unique_ptr<TableWriter>> tables_;
  /// In the open transaction.
  std::map<TableName, SchemaPtr> written_;
};

}  // namespace

std::unique_ptr<Writer> make_writer(const Options& options, pg::Pool& sessions,
                                    std::unique_ptr<pg::Connection> lease, ServerTraits server,
                                    std::stop_token stop) {
  return std::make_unique<PostgresWriter>(options, sessions, std::move(lease), std::move(server),
                                          std::move(stop));
}

}  // namespace tc::pgtarget
