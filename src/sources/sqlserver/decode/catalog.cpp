#include "sources/sqlserver/decode/catalog.h"

#include <format>

#include "model/numbered.h"

namespace tc::mssql {
namespace {

std::string fingerprint(const Table& table) {
  std::string text = std::format("{:?} {:?} {} {:?}", table.name().schema, table.name().table,
                                 table.schema->definition(), table.problem.value_or(Finding()).cause);
  for (const Column& column : table.schema->columns)
    text += column.older_value ? std::format("{:?}", *column.older_value) : "-";
  return text;
}

/// Whether only counts and page numbers differ, as they do in each partition of a table that is truncated.
bool describes_alike(SystemTable table, std::string_view was, std::string_view now) {
  if (was.empty() || now.empty()) return false;
  if (table == SystemTable::sysallocunits)
    return slice(was, 0, UnitRow::kOwnerEnd) == slice(now, 0, UnitRow::kOwnerEnd);
  const auto facts = [](const RowsetRow& row) {
    return std::tuple(row.object, row.is_attached, row.compression);
  };
  return table == SystemTable::sysrowsets && facts(RowsetRow(was)) == facts(RowsetRow(now));
}

}  // namespace

std::array<ObjectId, 2> Catalog::put(SystemTable table, std::string_view identity, std::string_view row) {
  const std::array objects{rows_.object_of(table, rows_.find(table, identity)), rows_.object_of(table, row)};
  const bool is_the_same = describes_alike(table, rows_.find(table, identity), row);
  rows_.put(table, identity, row);
  if (is_the_same) return objects;
  for (const ObjectId object : objects) tables_.erase(object);
  if (!sites_.empty()) sites_.clear();
  return objects;
}

TablePtr Catalog::table(ObjectId object) {
  if (const auto found = tables_.find(object); found != tables_.end()) return found->second;
  std::optional<Table> table = Table::describe(rows_, object);
  if (!table) return tables_[object] = nullptr;
  SchemaPtr& shared = schemas_[object][fingerprint(*table)];
  if (!shared) shared = numbered(*table->schema);
  table->schema = shared;
  table->is_chosen = filter_.chooses(table->name());
  return tables_[object] = std::make_shared<const Table>(std::move(*table));
}

void Catalog::forget(ObjectId object) {
  tables_.erase(object);
  schemas_.erase(object);
}

std::vector<TablePtr> Catalog::tables() {
  std::vector<TablePtr> all;
  for (const std::string_view row : rows_.select(SystemTable::sysschobjs)) {
    if (TablePtr one = table(field<ObjectId>(row, 4))) all.push_back(std::move(one));
  }
  return all;
}

const Site& Catalog::site(PartitionId partition) {
  if (const auto found = sites_.find(partition); found != sites_.end()) return found->second;
  TablePtr owner = table(rows_.object_of(partition));
  const Partition* found = owner ? owner->find(partition) : nullptr;
  return sites_[partition] = {.table = std::move(owner), .partition = found};
}

}  // namespace tc::mssql
