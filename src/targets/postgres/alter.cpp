#include "targets/postgres/alter.h"

#include <format>
#include <ranges>

#include "model/rescued.h"
#include "model/value_text.h"
#include "targets/postgres/columns.h"
#include "targets/postgres/ddl.h"
#include "targets/postgres/rescue.h"

namespace tc::pgtarget {
namespace {

std::vector<Column> all_columns(const Schema& schema) {
  // A generated column must go before those that it reads.
  std::vector<Column> columns = schema.computed;
  columns.append_range(schema.columns);
  return columns;
}

/// `_tc_rescued` goes by the names of columns.
std::string rescued_update(const TargetTable& table, const SchemaChange& change) {
  std::string value(kRescuedColumn);
  std::string moved;
  for (const Column& was : change.from->columns) {
    const Column* column = find_column(change.to->columns, was.id);
    if (column != nullptr && column->name == was.name) continue;
    value += std::format(" - {}::text", pg::literal(was.name));
    if (column != nullptr)
      moved += std::format(" || jsonb_build_object({}, {} -> {})", pg::literal(column->name), kRescuedColumn,
                           pg::literal(was.name));
  }
  if (!table.has_rescued || value == kRescuedColumn) return {};
  return std::format(
      "UPDATE {0} SET {1} = nullif(jsonb_strip_nulls(({2}){3}), '{{}}') WHERE {1} IS NOT NULL;", table.only(),
      kRescuedColumn, value, moved);
}

/// What a new column holds in the older rows, as SQL. Adds to `rescued` what it cannot hold.
std::string older_value(const Schema& schema, const Column& column, std::string& rescued) {
  if (!column.older_value) return "NULL";
  if (schema.dialect == pg::kDialect) return pg::literal(*column.older_value);
  const Rescue rescue(schema);
  const auto at = static_cast<std::size_t>(find_column(schema.columns, column.id) - schema.columns.data());
  std::string cell;
  append_cell_with(cell, [&] { append_exactly(column.kind, *column.older_value, cell); });
  if (!rescue.is_needed(at, Cell(cell.data()))) return pg::literal(*column.older_value);
  add_rescued_entry(column.name, rescue.text(at, Cell(cell.data())), rescued);
  if (!is_timestamp(column.kind)) return "NULL";
  std::string cut;
  append_time_text(column.kind, Cell(cell.data()).value(), cut);
  return pg::literal(cut);
}

/// Another product's number without a scale has no zeros at its end.
std::string using_clause(const Schema& schema, const Column& was, const Column& column) {
  const bool loses_scale = schema.dialect != pg::kDialect && column.kind == Kind::decimal &&
                           was.shape.scale > 0 && column.shape.precision == 0;
  return loses_scale ? std::format(" USING trim_scale({})", pg::identifier(column_name(schema, column))) : "";
}

}  // namespace

bool renames_a_column(const SchemaChange& change) {
  const std::vector<Column> after = all_columns(*change.to);
  return std::ranges::any_of(all_columns(*change.from), [&](const Column& was) {
    const Column* column = find_column(after, was.id);
    return column != nullptr && column->name != was.name;
  });
}

void alter_table(pg::Connection& connection, const TableName& name, const TargetTable& table,
                 const SchemaChange& change, bool is_ours) {
  const Schema& schema = *change.to;
  const std::vector<Column> before = all_columns(*change.from);
  const std::vector<Column> after = all_columns(schema);
  const auto alter = [&](const std::string& action) {
    return std::format("ALTER TABLE {} {};", table.name, action);
  };
  const auto name_of = [&](const Column& column) { return pg::identifier(column_name(schema, column)); };

  std::string first = rescued_update(table, change);
  std::string then;
  std::string rescued;
  for (const Column& was : before) {
    const Column* column = find_column(after, was.id);
    if (column == nullptr) {
      first += std::format("ALTER TABLE {} DROP {};", table.only(), name_of(was));
    } else if (column->name != was.name) {
      // Names can have been swapped.
      first += alter(std::format("RENAME {} TO _tc_renamed_{}", name_of(was), was.id));
      then += alter(std::format("RENAME _tc_renamed_{} TO {}", was.id, name_of(*column)));
    }
  }
  for (const Column& column : after) {
    const std::string quoted = name_of(column);
    const Column* was = find_column(before, column.id);
    if (was == nullptr) {
      const std::string value = older_value(schema, column, rescued);
      then +=
          alter(std::format("ADD {} {} DEFAULT {}", quoted, type_clause(connection, schema, column), value));
      then += alter(std::format("ALTER {} DROP DEFAULT", quoted));
    } else if (was->declared_type != column.declared_type || was->collation != column.collation) {
      // The user's own table may have room already.
      const auto held = std::ranges::find(table.columns, name_of(*was), &TargetColumn::name);
      if (is_ours || held == table.columns.end() ||
          !holds_every_value(held->declared_type, least_type(schema, column), column.kind))
        then += alter(std::format("ALTER {} TYPE {}{}", quoted, type_clause(connection, schema, column),
                                  using_clause(schema, *was, column)));
    }
  }
  if (!rescued.empty()) {
    // Fails if a column of the source's has that name, and the copy then tells why.
    if (!table.has_rescued) then += alter(std::format("ADD {} jsonb", kRescuedColumn));
    then += std::format("UPDATE {0} SET {1} = coalesce({1}, '{{}}') || {2}::jsonb;", table.only(),
                        kRescuedColumn, pg::literal(rescued));
  }
  if (first.empty() && then.empty()) return;
  // It is over the columns that there were, and is made again when it is needed.
  if (table.has_row_index)
    first +=
        std::format("DROP INDEX IF EXISTS {}.{}{};", pg::identifier(name.schema), kRowIndexPrefix, table.oid);
  connection.run(first + then, pg::Rows::users);
}

}  // namespace tc::pgtarget
