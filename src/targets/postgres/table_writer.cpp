#include "targets/postgres/table_writer.h"

#include <algorithm>
#include <format>

#include "targets/postgres/session.h"

namespace tc::pgtarget {
namespace {

/// COPY is faster a row than INSERT, but cannot share a round trip with other statements.
constexpr std::size_t kLeastRowsToCopy = 500;
constexpr std::size_t kCopyMessageBytes = 256 * kKiB;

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
  NetChanges net = reduce(*schema_, records);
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
  } else if (!net.deletes.empty()) {
    send(statements_.remove(net.deletes));
  }
  if (!net.updates.empty() && statements_.has_updatable_columns()) send(statements_.update(net.updates));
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
    return send(statements_.insert(rows));
  }
  begin_copy(/*freeze=*/false);
  std::string message;
  for (const Row row : rows) {
    message += row;
    if (message.size() < kCopyMessageBytes) continue;
    connection_.copy_write(message);
    message.clear();
  }
  connection_.copy_write(message);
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
  if (statement.scans)
    connection_.run(
        "SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on; SET LOCAL enable_nestloop = off");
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
  if (statement.scans)
    connection_.run(
        "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_nestloop = on");
}

}  // namespace tc::pgtarget
