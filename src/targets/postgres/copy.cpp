#include "targets/postgres/copy.h"

#include <algorithm>
#include <atomic>
#include <format>
#include <mutex>

#include "io/deadline.h"
#include "io/log.h"
#include "targets/postgres/computed.h"
#include "targets/postgres/ddl.h"
#include "targets/postgres/placement.h"
#include "targets/postgres/session.h"
#include "targets/postgres/table_writer.h"

// A copy is one transaction on a connection of its own, so the other tables go on meanwhile, and readers
// see the old rows until it commits. A new table is filled under a staging name. If it has several parts,
// it is loaded before that transaction, so that several connections can fill it.

namespace tc::pgtarget {
namespace {

using Way = Placement::Way;

std::string staging_prefix(const Options& options) {
  return std::format("{}{:08x}_", pg::kStagingPrefix,
                     pg::stable_hash(options.state_schema + '/' + options.pipeline));
}

/// Feeds the copy's own transaction, in turns with other loaders.
class SharedLoader final : public Loader {
 public:
  SharedLoader(std::mutex& mutex, TableWriter& writer, bool freeze)
      : mutex_(mutex), writer_(writer), freeze_(freeze) {}

  void write(std::string_view rows) override {
    const std::scoped_lock lock(mutex_);
    writer_.load(rows, freeze_);
  }
  void finish() override {}

 private:
  std::mutex& mutex_;
  TableWriter& writer_;
  bool freeze_;
};

/// Fills a staging table on a connection of its own.
class StagingLoader final : public Loader {
 public:
  StagingLoader(CopyContext context, const std::stop_token& stop, SchemaPtr schema, TargetTable table)
      : pool_(context.pool),
        connection_(pool_.take(stop)),
        writer_(*connection_, std::move(schema), std::move(table), /*may_index=*/false,
                context.rescued_values) {}

  void write(std::string_view rows) override { writer_.load(rows, /*freeze=*/false); }
  void finish() override {
    writer_.end_load();
    pool_.give_back(std::move(connection_));
  }

 private:
  pg::Pool& pool_;
  std::unique_ptr<pg::Connection> connection_;
  TableWriter writer_;
};

class TableCopy final : public Copy {
 public:
  TableCopy(CopyContext context, SchemaPtr schema, std::stop_token stop)
      : context_(context),
        schema_(std::move(schema)),
        stop_(std::move(stop)),
        destination_(context.options.destination(schema_->name)),
        name_(destination_),
        connection_(context.pool.take(stop_)) {}

  ~TableCopy() override {
    if (!leaves_staging_) return;
    try {
      connection_.reset();
      const Deadline deadline(3s);
      pg::Connection(context_.options.endpoint, deadline.token())
          .run("SET statement_timeout = '3s'; DROP TABLE IF EXISTS " + pg::identifier(name_));
    } catch (const std::exception&) {
      log::info(
          std::format("The half-loaded table {} stays in the target until the next start.", name_.text()));
    }
  }
  TableCopy(const TableCopy&) = delete;
  TableCopy& operator=(const TableCopy&) = delete;

  void begin(std::size_t parts) {
    prepare();
    const bool is_shared = is_new() && parts > 1;
    // A new enum label is of no use before it is committed.
    connection_->defer("COMMIT");
    if (!is_shared) connection_->defer("BEGIN");
    if (is_new()) {
      static std::atomic<int> copies = 0;
      name_ = {.schema = destination_.schema,
               .table = std::format("{}{}_{}", staging_prefix(context_.options), context_.epoch, ++copies)};
      leaves_staging_ = is_shared;
      create_table(*connection_, name_, *schema_, context_.uses_lz4);
    }
    table_ = describe();
    if (placement_.way == Way::refill) connection_->run("DELETE FROM " + table_.only(), pg::Rows::users);
    writer_ = std::make_unique<TableWriter>(*connection_, schema_, table_, placement_.created,
                                            context_.rescued_values);
  }

  [[nodiscard]] bool wants_native() const override { return writer_->takes_native(); }

  [[nodiscard]] std::unique_ptr<Loader> loader() override {
    std::unique_ptr<Loader> loader;
    if (leaves_staging_) {
      loader = std::make_unique<StagingLoader>(context_, stop_, schema_, table_);
    } else {
      loader = std::make_unique<SharedLoader>(mutex_, *writer_, /*freeze=*/is_new());
    }
    return schema_->stores_computed() ? computed_.before(std::move(loader), *schema_) : std::move(loader);
  }

  void finish_load() override {
    writer_->end_load();
    if (schema_->stores_computed())
      blaming(schema_->name, [&] { computed_.require_same(*connection_, *schema_, describe()); });
    if (!is_new()) return;
    blaming(schema_->name, [&] {
      if (leaves_staging_) connection_->defer("BEGIN");
      add_key(*connection_, name_, *schema_);
    });
    writer_.reset();
  }

  void write(std::string_view records) override {
    if (!writer_)
      writer_ = std::make_unique<TableWriter>(*connection_, schema_, describe(), placement_.created,
                                              context_.rescued_values);
    writer_->apply(records);
    connection_->drain();
  }

  void publish(const TableRecord& record) override {
    if (is_new()) move_into_place();
    // Statistics can hold values that are now hidden.
    if (placement_.way == Way::refill &&
        !std::ranges::all_of(schema_->columns, &std::string::empty, &Column::treatment))
      connection_->defer("ANALYZE " + table_.name);
    context_.store.save_copy(*connection_, context_.epoch, record, placement_.created);
    blaming(schema_->name, [&] { connection_->drain(); });
    try {
      connection_->run(std::format("COMMIT; SELECT pg_advisory_unlock({})", table_lock()), pg::Rows::users);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::transient || !was_committed(record)) throw;
    }
    leaves_staging_ = false;
    context_.pool.give_back(std::move(connection_));
  }

 private:
  [[nodiscard]] bool is_new() const {
    return placement_.way == Way::create || placement_.way == Way::replace;
  }
  [[nodiscard]] std::string table_lock() const { return lock_key(Lock::table, pg::identifier(destination_)); }

  /// Begins a transaction, decides the way, and makes the schemas and types.
  void prepare() {
    connection_->defer(std::format("SELECT pg_advisory_lock({})", table_lock()));
    begin_ddl(*connection_);
    placement_ = place(*connection_, context_.options, *schema_,
                       describe_table(*connection_, types_, destination_, *schema_));
    std::optional<Finding> refusal = placement_.refusal;
    if (!refusal) refusal = create_prerequisites(*connection_, destination_, *schema_);
    if (refusal) throw TableError(schema_->name, refusal->cause, refusal->full_fix());
  }

  /// Asks on another connection, for a commit whose reply did not come.
  [[nodiscard]] bool was_committed(const TableRecord& record) {
    writer_.reset();
    connection_.reset();
    connection_ = context_.pool.take(stop_);
    // The old session has the lock until it has committed or ended.
    connection_->run(
        std::format("SELECT pg_advisory_lock({0}); SELECT pg_advisory_unlock({0})", table_lock()));
    return std::ranges::any_of(context_.store.load(*connection_).value_or(PipelineState()).tables,
                               [&](const TableRecord& stored) {
                                 return stored.name == record.name && stored.copies == record.copies;
                               });
  }

  TargetTable describe() {
    std::optional<TargetTable> table = describe_table(*connection_, types_, name_, *schema_);
    if (!table)
      throw Error(ErrorKind::transient, name_.text() + " was dropped from the target.",
                  "Nothing: it is made again.");
    return std::move(*table);
  }

  /// Deferred.
  void move_into_place() {
    // The server names a table's array type, and we its index, by what is committed. So copies take turns.
    connection_->defer(
        std::format("SELECT pg_advisory_xact_lock({})", lock_key(Lock::ddl, context_.options)));
    // The other tables wait meanwhile.
    connection_->defer("SET LOCAL lock_timeout = '5s'");
    if (placement_.way == Way::replace) connection_->defer("DROP TABLE " + pg::identifier(destination_));
    connection_->defer(std::format("ALTER TABLE {} RENAME TO {}", pg::identifier(name_),
                                   pg::identifier(destination_.table)));
    if (schema_->key.empty()) return;
    const TableName index{.schema = destination_.schema, .table = destination_.table + "_pkey"};
    connection_->defer(
        do_block(std::format("IF to_regclass({0}) IS NULL THEN ALTER INDEX {1} RENAME TO {2}; "
                             "ELSE ALTER INDEX {1} RENAME TO _tc_key_{3}; END IF;",
                             pg::literal(pg::identifier(index)),
                             pg::identifier({.schema = name_.schema, .table = name_.table + "_pkey"}),
                             pg::identifier(index.table), table_.oid)));
  }

  CopyContext context_;
  SchemaPtr schema_;
  std::stop_token stop_;
  TableName destination_;
  /// The table that is being filled.
  TableName name_;
  /// The staging table is committed, so a rollback does not remove it.
  bool leaves_staging_ = false;
  std::unique_ptr<pg::Connection> connection_;
  pg::TypeCatalog types_;
  Placement placement_;
  TargetTable table_;
  ComputedCheck computed_;
  std::mutex mutex_;
  std::unique_ptr<TableWriter> writer_;
};

}  // namespace

std::unique_ptr<Copy> begin_copy(CopyContext context, const SchemaPtr& schema, std::size_t parts,
                                 const std::stop_token& stop) {
  auto copy = std::make_unique<TableCopy>(context, schema, stop);
  blaming(schema->name, [&] { copy->begin(parts); });
  return copy;
}

void drop_staging_tables(pg::Connection& connection, const Options& options) {
  connection.defer(do_block(std::format(
      "DECLARE staged text; BEGIN FOR staged IN SELECT oid::regclass FROM pg_class WHERE relname >= '{0}' "
      "AND relname < '{0}z' AND relkind = 'r' AND pg_has_role(relowner, 'USAGE') "
      "LOOP EXECUTE 'DROP TABLE IF EXISTS ' || staged; END LOOP; END;",
      staging_prefix(options))));
}

}  // namespace tc::pgtarget
