#include "targets/postgres/inspector.h"

#include <absl/strings/str_join.h>

#include <format>
#include <ranges>

#include "clients/postgres/copy_out.h"
#include "clients/postgres/pool.h"
#include "model/foreign_row.h"
#include "model/rescued.h"
#include "model/row_run.h"
#include "targets/postgres/rescue.h"
#include "targets/postgres/session.h"
#include "targets/postgres/state_store.h"
#include "targets/postgres/table.h"

namespace tc::pgtarget {
namespace {

std::string select_list(const Schema& schema, const TargetTable& table) {
  std::vector<std::string> list;
  for (const auto& [source, column] : std::views::zip(schema.columns, table.columns)) {
    if (column.takes_cells) {
      list.push_back(column.name);
    } else if (source.kind == Kind::text) {
      list.push_back(pg::output_text(column.name));
    } else {
      // The user's own table has a wider type for an integer.
      const int bytes = source.kind == Kind::int16 ? 2 : source.kind == Kind::int32 ? 4 : 8;
      list.push_back(std::format(
          "CASE WHEN {0} = trunc({0}::numeric) AND {0} BETWEEN -1 - {2} AND {2} THEN int{1}send({0}::int{1}) "
          "ELSE convert_to('         ' || {0}::text, 'UTF8') END",
          column.name, bytes, INT64_MAX >> (64 - (8 * bytes))));
    }
  }
  if (schema.stores_computed()) list.push_back(pg::computed_text(schema));
  if (table.has_rescued) list.push_back(std::format("{}::text", kRescuedColumn));
  return absl::StrJoin(list, ", ");
}

/// Rows are trusted from here on.
void require_whole(Row row, std::size_t cells) {
  if (!visit_foreign_row(row, cells, [](std::size_t /*column*/, Cell /*cell*/) {})) {
    throw Error(ErrorKind::corrupt, "The target sent a row that is not whole.",
                "Make sure that no proxy or pooler stands between TwinCommit and it.");
  }
}

void append_restored(const Schema& schema, const Rescue& rescue, std::span<const Cell> cells,
                     const RescuedEntries& entries, std::string& to) {
  begin_row(to, cells.size() - 1);
  for (std::size_t column = 0; column < schema.columns.size(); ++column) {
    if (const auto text = entries.find(schema.columns[column].name)) {
      rescue.append_restored(column, cells[column], *text, to);
    } else {
      to += cells[column].packed();
    }
  }
  // What was computed from a stand-in cannot be the source's.
  if (schema.stores_computed())
    to += (cells.back().has_value() ? Cell::null() : cells[schema.columns.size()]).packed();
}

class PostgresView final : public TableView {
 public:
  PostgresView(const Options& options, pg::Pool& pool, SchemaPtr schema, const std::stop_token& stop)
      : pool_(pool), schema_(std::move(schema)), connection_(pool.take(stop)) {
    const TableName destination = options.destination(schema_->name);
    const auto gone = [&] {
      return TableError(schema_->name,
                        std::format("The copy of {} is gone from the target.", schema_->name.text()),
                        "Copy it again.");
    };
    try {
      // Locked before the snapshot is taken, since a rewrite does not heed snapshots.
      connection_->run(
          std::format("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL enable_seqscan = on;"
                      "LOCK TABLE {} IN ACCESS SHARE MODE",
                      pg::identifier(destination)));
    } catch (const pg::ServerError& error) {
      if (error.sqlstate() == pg::sqlstate::kUndefinedTable ||
          error.sqlstate() == pg::sqlstate::kInvalidSchemaName)
        throw gone();
      throw;
    }
    position_ = StateStore(options).position(*connection_);
    pg::TypeCatalog types;
    std::optional<TargetTable> table = describe_table(*connection_, types, destination, *schema_);
    if (!table) throw gone();
    if (table->misfit) throw TableError(schema_->name, table->misfit->cause, table->misfit->full_fix());
    table_ = std::move(*table);
  }

  [[nodiscard]] Position position() const override { return position_; }
  [[nodiscard]] std::size_t parts() const override { return 1; }

  void read(std::size_t /*part*/, const RowSink& sink) override {
    RowRun run(sink);
    std::vector<Cell> cells;
    const Rescue rescue(*schema_);
    RescuedEntries entries;
    const std::string query = std::format("SELECT {} FROM {}", select_list(*schema_, table_), table_.only());
    const std::size_t width =
        schema_->columns.size() + (schema_->stores_computed() ? 1 : 0) + (table_.has_rescued ? 1 : 0);
    pg::copy_out(*connection_, /*raw_text=*/false, query, [&](Row row) {
      require_whole(row, width);
      if (!table_.has_rescued) return run.add([&](std::string& rows) { rows += row; });
      split_row(row, cells);
      entries.read(cells.back().value());
      run.add([&](std::string& rows) { append_restored(*schema_, rescue, cells, entries, rows); });
    });
    run.flush();
    connection_->run("COMMIT");
    pool_.give_back(std::move(connection_));
  }

 private:
  pg::Pool& pool_;
  SchemaPtr schema_;
  std::unique_ptr<pg::Connection> connection_;
  Position position_;
  TargetTable table_;
};

class PostgresInspector final : public Inspector {
 public:
  PostgresInspector(const Options& options, std::stop_token stop)
      : options_(options),
        stop_(std::move(stop)),
        pool_([&options](const std::stop_token& token) { return open_session(options, token); }) {}

  std::unique_ptr<TableView> view(const SchemaPtr& schema) override {
    return std::make_unique<PostgresView>(options_, pool_, schema, stop_);
  }

 private:
  const Options& options_;
  std::stop_token stop_;
  pg::Pool pool_;
};

}  // namespace

std::unique_ptr<Inspector> make_inspector(const Options& options, std::stop_token stop) {
  return std::make_unique<PostgresInspector>(options, std::move(stop));
}

}  // namespace tc::pgtarget
