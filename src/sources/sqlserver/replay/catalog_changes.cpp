#include "sources/sqlserver/replay/catalog_changes.h"

#include <algorithm>
#include <format>

#include "sources/sqlserver/decode/splice.h"

namespace tc::mssql {

void CatalogChanges::change(Transaction& txn, Lsn lsn, const Record& record, SystemTable table) {
  Catalog& catalog = mirror_.catalog();
  identities_of(table).of_record(record, identity_);
  const std::string before(catalog.rows().find(table, identity_));
  if (record.is_update()) {
    if (before.empty()) return;
    // Counters in these rows change without an update, so its old bytes can differ.
    Splice(record).redo(before, /*checked=*/0, after_);
  } else {
    after_ = record.operation() == Operation::insert_rows ? row_at(record.element(0)) : std::string_view();
  }
  if (type_of(after_) != RowType::ordinary) after_.clear();
  if (table == SystemTable::sysallocunits && !before.empty()) change_unit(txn, lsn, record, before);
  if (table == SystemTable::sysrowsets) change_rowset(txn, lsn, before);

  const UndoLog::Point point = audience_.point(txn, lsn);
  txn.undo.push({.point = point, .space = space_of(table), .key = identity_, .previous = before});
  for (const ObjectId object : catalog.put(table, identity_, after_)) {
    if (object == 0) continue;
    txn.notes().altered.insert(object);
    if (txn.notes().unsettled.insert(object).second)
      txn.undo.push({.point = point, .space = kUnsettled, .key = bytes_of(object)});
    if (table == SystemTable::sysrscols && !record.is_update()) txn.notes().reshaped.insert(object);
  }
}

// TRUNCATE logs no rows. It takes a partition's pages away, or leaves their unit to be freed later. DROP does
// the same, but removes the partition first.
void CatalogChanges::change_unit(Transaction& txn, Lsn lsn, const Record& record, std::string_view before) {
  const UnitRow was(before);
  const Site site = was.holds_rows ? mirror_.catalog().site(was.partition) : Site();
  const bool stays = !after_.empty() && UnitRow(after_).holds_rows;
  if (stays && UnitRow(after_).partition != was.partition) {
    for (const PartitionId partition : {was.partition, UnitRow(after_).partition}) {
      const Site owner = mirror_.catalog().site(partition);
      if (!owner || !owner.partition->is_attached) continue;
      txn.doubt(owner.table->object, lsn);
      mirror_.lose(partition, std::format("its pages were exchanged with others at {}", lsn.text()));
    }
  } else if (!site || !site.partition->is_attached) {
    return;
  } else if (!stays || Splice(record).clears(UnitRow::kFirstMapFileAt)) {
    truncate(txn, lsn, site);
  } else if (Splice(record).touches(UnitRow::kFirstMapFileAt, UnitRow::kFirstMapFileAt + 2)) {
    txn.notes().filled.insert(was.partition);
  }
}

void CatalogChanges::truncate(Transaction& txn, Lsn lsn, const Site& site) {
  txn.notes().truncated.insert(site.table->object);
  mirror_.truncate(txn, audience_.point(txn, lsn), site.partition->id);
  const Site& told = audience_.site_for(txn, lsn, site);
  if (!told) return;
  if (site.table->attached().size() > 1) return txn.doubt(site.table->object, lsn);
  audience_.change(txn, {.op = Op::truncate, .schema = told.table->schema->number});
}

// ALTER TABLE SWITCH gives a partition with its rows to another table.
void CatalogChanges::change_rowset(Transaction& txn, Lsn lsn, std::string_view before) {
  if (before.empty() && after_.empty()) return;
  auto& dropped = txn.notes().dropped;
  if (!before.empty()) dropped[RowsetRow(before).id] = RowsetRow(before).object;
  if (after_.empty()) return;
  const RowsetRow now(after_);
  const auto was = dropped.extract(now.id);
  if (!was) txn.notes().created.insert(now.id);
  if (!was || was.mapped() == now.object) return;
  txn.doubt(was.mapped(), lsn);
  txn.doubt(now.object, lsn);
}

void CatalogChanges::settle(Transaction& txn, Lsn lsn, ObjectId object, const TablePtr& now) {
  const TablePtr was = audience_.tables().find(object);
  if (now && !mirror_.is_cache() && !audience_.lists()) check_rebuilt(txn, was, *now, lsn);
  if (!was || audience_.lists()) return;
  // Should a drop have looked like a truncate, the copy must still keep its rows.
  if (!now && txn.notes().truncated.contains(object)) txn.doubt(object, lsn);
  if (!now) return;
  const std::vector<PartitionId> old_partitions = was->attached();
  const std::vector<PartitionId> new_partitions = now->attached();
  if (!now->keeps_values_of(*was) || old_partitions.size() != new_partitions.size()) txn.doubt(object, lsn);
  if (old_partitions == new_partitions) return;
  // A rebuild writes an added column's default into the rows, and the catalog no longer tells it.
  const bool has_new_column = std::ranges::any_of(now->schema->columns, [&](const Column& column) {
    return find_column(was->schema->columns, column.id) == nullptr;
  });
  if (has_new_column || txn.notes().truncated.contains(object)) txn.doubt(object, lsn);
  if (!mirror_.is_cache()) return;
  for (const PartitionId partition : new_partitions) mirror_.drop(partition);
}

std::uint64_t CatalogChanges::count_rows(PartitionId partition) {
  std::uint64_t rows = 0;
  mirror_.store().scan(partition, [&](std::string_view /*identity*/, std::string_view row) {
    rows += type_of(row) <= RowType::forwarded ? 1U : 0U;
  });
  return rows;
}

std::size_t CatalogChanges::weigh(const Table& table) {
  std::size_t sum = 0;
  for (const Partition& partition : table.partitions) {
    if (!partition.is_attached) continue;
    mirror_.store().scan(partition.id, [&](std::string_view /*identity*/, std::string_view row) {
      sum += hash_of_values(partition.fields, row, after_);
    });
  }
  return sum;
}

// A rebuild changes no row, so the target is right. But the mirror must have had each row again.
void CatalogChanges::check_rebuilt(Transaction& txn, const TablePtr& was, const Table& now, Lsn lsn) {
  std::vector<PartitionId> built = now.attached();
  std::erase_if(
      built, [&](PartitionId id) { return !txn.notes().created.contains(id) || mirror_.was_left_out(id); });
  if (built.empty()) return;
  bool is_whole = true;
  std::uint64_t new_rows = 0;
  for (const PartitionId id : built) {
    const std::uint64_t rows = count_rows(id);
    new_rows += rows;
    is_whole = is_whole && !mirror_.was_built_online(id) &&
               rows >= RowsetRow(mirror_.catalog().rows().select(SystemTable::sysrowsets, id).front()).rows;
  }
  for (const auto& [id, object] : txn.notes().dropped)
    is_whole = is_whole && (object != now.object || new_rows > 0 || count_rows(id) == 0);
  // Others change its rows while it is built online, so counts prove nothing there.
  const auto is_known = [&](PartitionId id) { return mirror_.loss(id) == nullptr; };
  if (is_whole || (was && was->schema == now.schema && !now.problem &&
                   std::ranges::all_of(was->attached(), is_known) && weigh(*was) == weigh(now)))
    return;
  for (const PartitionId id : built) {
    mirror_.drop(id);
    mirror_.lose(id, std::format("it was rebuilt at {} in a way that does not log each row", lsn.text()));
  }
}

void CatalogChanges::check_loads(Transaction& txn, Lsn lsn) {
  for (const PartitionId partition : txn.notes().filled) {
    const Site site = mirror_.catalog().site(partition);
    if (!site || txn.notes().loaded.contains(partition)) continue;
    mirror_.lose(partition, std::format("it was loaded at {} with minimal logging", lsn.text()));
    txn.doubt(site.table->object, lsn);
  }
}

}  // namespace tc::mssql
