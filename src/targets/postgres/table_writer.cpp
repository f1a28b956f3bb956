#include "targets/postgres/table_writer.h"

#include <algorithm>
#include <format>

#include "connector/change_run.h"
#include "targets/postgres/session.h"

namespace tc::pgtarget {
namespace {

/// COPY is faster a row than INSERT, but cannot share a round trip with other statements.
constexpr std::size_t kLeastRowsToCopy = 500;
/// Of a statement or a COPY message. The server's memory for it then stays in the CPU's cache.
constexpr std::size_t kSliceBytes = 256 * kKiB;

void plan_for(pg::Connection& connection, Join join) {
  connection.enqueue(std::format(
      "SELECT set_config('enable_nestloop', '{}', false), set_config('enable_hashjoin', '{}', false), "
      "set_config('enable_seqscan', '{}', false)",
      join == Join::lookups, join != Join::lookups, join == Join::table_scan));
}

std::vector<std::span<const Row>> slices(std::span<const Row> rows, bool may_cut = true) {
  std::vector<std::span<const Row>> result;
  while (!rows.empty()) {
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < rows.size() && (bytes < kSliceBytes || !may_cut);)
      bytes += rows[count++].size();
    result.push_back(rows.first(count));
    rows = rows.subspan(count);
  }
  return result;
}

}  // namespace

TableWriter::TableWriter(pg::Connection& connection, SchemaPtr schema, TargetTable table, bool may_index)
    : connection_(connection),
      schema_(std::move(schema)),
      table_(std::move(table)),
      statements_(*schema_, table_),
      may_index_(may_index) {
  if (table_.misfit) throw TableError(schema_->name, table_.misfit->cause, table_.misfit->full_fix());
}

bool TableWriter::takes_cells() const {
  return std::ranges::all_of(table_.columns,
                             [](const auto& column) { return column.takes_cells && !column.is_generated; });
}

bool TableWriter::takes_native() const {
  for (const auto& [source, target] : std::views::zip(schema_->columns, table_.columns)) {
    if (!source.has_native_form || !target.has_source_type || target.is_generated) return false;
  }
  return true;
}

void TableWriter::load(std::string_view rows, bool freeze) {
  blaming(schema_->name, [&] {
    bool can_copy = takes_native() || takes_cells();
    std::vector<Row> split;
    if (!can_copy || schema_->may_be_undecodable) {
      std::vector<Cell> cells;
      for (std::string_view rest = rows; !rest.empty(); rest.remove_prefix(split.back().size())) {
        split.push_back(split_row(rest, cells));
      }
      can_copy = can_copy && !has_undecodable(*schema_, split);
    }
    if (can_copy) {
      if (!is_copying_) begin_copy(freeze);
      return connection_.copy_write(rows);
    }
    end_load();
    prepare_to_rescue(split);
    send(statements_.insert(split));
  });
}

void TableWriter::begin_copy(bool freeze) {
  connection_.run(statements_.copy(freeze));
  connection_.copy_write(pg::kCopyHeader);
  is_copying_ = true;
}

void TableWriter::end_load() {
  blaming(schema_->name, [&] {
    if (!std::exchange(is_copying_, false)) return connection_.drain();
    connection_.copy_write(pg::kCopyTrailer);
    connection_.copy_end();
    connection_.finish(pg::Rows::users);
  });
}

void TableWriter::apply(std::string_view records) {
  split_at_erases(
      records, [&](std::string_view run) { apply(reduce(*schema_, run)); },
      [&](const Commit& /*commit*/, const Bounds& bounds) { erase(bounds); });
}

void TableWriter::erase(const Bounds& bounds) {
  plan_for(connection_, Join::table_scan);
  blaming(schema_->name, [&] { connection_.run(statements_.erase(bounds), pg::Rows::users); });
  plan_for(connection_, Join::lookups);
}

void TableWriter::apply(NetChanges net) {
  blaming(schema_->name, [&] {
    // TRUNCATE would show an empty table to readers with an earlier snapshot, and foreign keys bar it.
    if (net.truncated) connection_.run("DELETE FROM " + table_.only(), pg::Rows::users);
    for (const auto* rows : {&net.moves, &net.updates, &net.inserts}) prepare_to_rescue(*rows);
    if (schema_->key.empty()) {
      delete_keyless(net);
    } else {
      apply_keyed(net);
    }
    insert(net.inserts);
  });
}

void TableWriter::apply_keyed(NetChanges& net) {
  if (table_.forbids_update) {
    for (auto* list : {&net.deletes, &net.moves, &net.origins}) list->append_range(net.updates);
    net.updates.clear();
  }
  if (!net.moves.empty()) {
    send(statements_.replace(net.deletes, net.moves, net.origins));
  } else {
    for (const auto keys : slices(net.deletes, table_.has_key_index)) send(statements_.remove(keys));
  }
  if (!statements_.has_updatable_columns()) return;
  for (const auto rows : slices(net.updates, table_.has_key_index)) send(statements_.update(rows));
}

void TableWriter::delete_keyless(const NetChanges& net) {
  if (net.deletes.empty()) return;
  // Most tables without a key are only added to, and never need this index.
  if (!table_.has_row_index && std::exchange(may_index_, false)) {
    const std::string sql = statements_.create_row_index();
    table_.has_row_index = !sql.empty();
    if (table_.has_row_index) connection_.run(sql);
  }
  send(statements_.remove_equal(net.deletes, net.delete_counts));
}

void TableWriter::insert(std::span<const Row> rows) {
  if (rows.empty()) return;
  if (rows.size() < kLeastRowsToCopy || !takes_cells() || has_undecodable(*schema_, rows)) {
    for (const auto slice : slices(rows)) send(statements_.insert(slice));
    return;
  }
  begin_copy(/*freeze=*/false);
  std::string message;
  for (const auto slice : slices(rows)) {
    message.clear();
    for (const Row row : slice) message += row;
    connection_.copy_write(message);
  }
  end_load();
}

void TableWriter::prepare_to_rescue(std::span<const Row> rows) {
  if (table_.has_rescued || !has_undecodable(*schema_, rows)) return;
  if (std::ranges::contains(schema_->columns, kRescuedColumn, &Column::name)) {
    throw TableError(
        schema_->name,
        std::format("{} has text that is invalid in its encoding, and its own column {} is in the way of "
                    "the one that would take such text.",
                    schema_->name.text(), kRescuedColumn),
        "Mend the text, or rename that column.");
  }
  connection_.run(std::format("ALTER TABLE {} ADD IF NOT EXISTS {} jsonb", table_.name, kRescuedColumn));
  table_.has_rescued = true;
}

void TableWriter::send(const Statement& statement) {
  if (statement.join != Join::lookups) plan_for(connection_, statement.join);
  connection_.enqueue(
      statement.sql, statement.parameters,
      [schema = schema_, rows = statement.rows, side = connection_.side()](const pg::Result& result) {
        blaming(schema->name, [&] { result.check(side, pg::Rows::users); });
        if (result.affected() == rows) return;
        throw TableError(schema->name,
                         std::format("The target's rows of {} are not those that the source's log changes.",
                                     schema->name.text()),
                         "Let nothing else write to that table in the target.");
      });
  if (statement.join != Join::lookups) plan_for(connection_, Join::lookups);
}

}  // namespace tc::pgtarget
