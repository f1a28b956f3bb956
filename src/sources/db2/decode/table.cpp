#include "sources/db2/decode/table.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "model/numbered.h"
#include "model/value_text.h"

namespace tc::db2 {
namespace {

void add_implicit_value(const ColumnDefinition& definition, StoredColumn& stored, Column& column) {
  if (!definition.implicit_value || definition.implicit_value == "NULL") {
    column.knows_older_rows = definition.is_nullable;
    if (definition.is_nullable) stored.implicit_cell = Cell::null().packed();
    return;
  }
  std::string value;
  if (!stored.decoder.problem().empty() || !stored.decoder.append_constant(*definition.implicit_value, value))
    return;
  append_cell(stored.implicit_cell, value);
  set_older_value(column, Cell(stored.implicit_cell.data()));
}

std::optional<Finding> problem_of(const Definition& definition, std::span<const StoredColumn> columns) {
  const auto refusal = [&](std::string_view why) {
    return Finding{.cause = std::format("Cannot capture {}: {}.", definition.name.text(), why),
                   .fix = "Leave the table out with source.exclude."};
  };
  if (definition.is_column_organized)
    return refusal("it is organized by column, and the log does not hold its rows");
  for (const auto& [column, stored] : std::views::zip(definition.columns, columns)) {
    if (!stored.decoder.problem().empty())
      return refusal(std::format("its column {} {}", column.name, stored.decoder.problem()));
    if (!column.is_logged) return refusal(std::format("its column {} is NOT LOGGED", column.name));
  }
  if (definition.is_captured) return std::nullopt;
  return Finding{
      .cause = std::format("The log does not hold the rows of {}, as it lacks DATA CAPTURE CHANGES.",
                           definition.name.text()),
      .fix = "Turn that on:",
      .statements = {std::format("ALTER TABLE {} DATA CAPTURE CHANGES", quoted(definition.name))}};
}

/// A drop takes the last column away, or moves it up. No other statement moves a column.
bool shows_no_drop(const Definition& earlier, const Definition& later) {
  for (std::size_t at = 0; at < earlier.columns.size(); ++at) {
    const auto namesake = std::ranges::find(later.columns, earlier.columns[at].name, &ColumnDefinition::name);
    if (namesake == later.columns.end() ? at + 1 == earlier.columns.size()
                                        : std::cmp_less(namesake - later.columns.begin(), at))
      return false;
  }
  return true;
}

}  // namespace

Table::Table(Definition from, ByteOrder byte_order, const Table* before, ColumnIds known_ids)
    : definition(std::move(from)), column_ids(std::move(known_ids)), order(byte_order) {
  Schema next{.name = definition.name, .dialect = "db2", .may_be_undecodable = true};
  for (const ColumnDefinition& column : definition.columns) {
    StoredColumn& stored = columns.emplace_back(ValueDecoder(column, order), column.is_nullable);
    if (column.key_place > 0) next.key.push_back(next.columns.size());
    Column& described = next.columns.emplace_back(stored.decoder.column());
    if (column_ids.ids.size() < next.columns.size()) column_ids.ids.push_back(++column_ids.last);
    described.id = column_ids.ids[next.columns.size() - 1];
    described.name = column.name;
    add_implicit_value(column, stored, described);
  }
  std::ranges::sort(next.key, {}, [&](std::size_t at) { return definition.columns[at].key_place; });
  problem = problem_of(definition, columns);
  if (before != nullptr && before->name() == name() && before->problem == problem &&
      before->schema->definition() == next.definition()) {
    schema = before->schema;
  } else {
    schema = numbered(std::move(next));
  }
}

ColumnIds Table::ids_for(const Definition& later, Drops drops) const {
  if (drops == Drops::none ? later.columns.size() >= columns.size()
                           : drops == Drops::unknown && shows_no_drop(definition, later))
    return column_ids;
  ColumnIds next{.last = column_ids.last, .generation = column_ids.generation};
  for (const ColumnDefinition& column : later.columns) {
    const auto namesake = std::ranges::find(schema->columns, column.name, &Column::name);
    next.ids.push_back(namesake != schema->columns.end() ? namesake->id : ++next.last);
  }
  // A name that is new can be an old column's.
  if (next.last > column_ids.last) ++next.generation;
  return next;
}

bool Table::extends(const Table& earlier) const {
  const auto storage = [](const ColumnDefinition& column, const StoredColumn& stored) {
    return std::tuple(column.type, column.scale, column.is_nullable, column.code_page,
                      stored.decoder.width());
  };
  if (earlier.columns.size() > columns.size()) return false;
  for (std::size_t at = 0; at < earlier.columns.size(); ++at) {
    const ColumnDefinition& then = earlier.definition.columns[at];
    const ColumnDefinition& now = definition.columns[at];
    if (storage(then, earlier.columns[at]) != storage(now, columns[at]) || now.length < then.length)
      return false;
  }
  return true;
}

}  // namespace tc::db2
