#include "sources/sqlserver/replay/row_changes.h"

#include "sources/sqlserver/decode/page.h"
#include "sources/sqlserver/decode/splice.h"

namespace tc::mssql {
namespace {

void append_unchanged(std::string& to) { append_big_endian(to, Cell::kUnchanged); }

bool is_orphan(const Transaction& txn, std::string_view pointer) {
  return txn.has_notes && txn.has_notes->orphans.contains(blob_of_pointer(pointer));
}

/// A key has room for one row, so a row that the server moves must be deleted before it is inserted.
void count_move(Transaction& txn, const Partition& partition, std::string_view before,
                std::string_view after) {
  if (!partition.is_attached || partition.identities.is_heap() || before.empty() == after.empty()) return;
  std::int64_t& surplus = txn.notes().surpluses[partition.id];
  require(before.empty() || surplus <= 0, "rows of a clustered table were moved in a way that is not known");
  surplus += before.empty() ? 1 : -1;
}

/// For a row that has been told of with its off-row values.
void claim_orphans(Transaction& txn, const UndoLog::Point& point, std::string_view row) {
  if (!txn.has_notes || txn.has_notes->orphans.empty()) return;
  blobs_of_row(row, [&](BlobId blob) {
    if (const auto orphan = txn.has_notes->orphans.extract(blob))
      txn.undo.push(
          {.point = point, .space = kOrphans, .key = bytes_of(blob), .previous = bytes_of(orphan.mapped())});
  });
}

}  // namespace

std::string_view RowChanges::stored_before(const Record& record, Space space) {
  if (record.operation() == Operation::insert_rows) return {};
  if (record.operation() == Operation::delete_rows) return row_at(record.element(0));
  before_ = mirror_.store().find(space, identity_);
  if (before_.empty()) before_ = Splice(record).whole_old_row();
  if (before_.empty()) before_ = mirror_.stored(space, identity_, record.page());
  require(!before_.empty(), "an update changes a row that is not known");
  return before_;
}

void RowChanges::stored_after(const Record& record, std::string_view before) {
  if (record.is_update()) {
    Splice(record).redo(before, size_without_tag(before), after_);
    require(size_without_tag(after_) <= after_.size(), "an update leaves a row cut short");
  } else if (record.operation() == Operation::insert_rows) {
    after_ = row_at(record.element(0));
  } else if (record.is_accelerated() && type_of(before) == RowType::ordinary && !record.element(2).empty()) {
    // Inserting its key again is logged as an update of it.
    after_ = ghost_of(before, record.element(1));
  } else {
    after_.clear();
  }
}

std::string_view RowChanges::read_images(const Record& record, Space space) try {
  const std::string_view before = stored_before(record, space);
  stored_after(record, before);
  return before;
} catch (const Malformed&) {
  // It is out of date now, and a later update might still fit it.
  mirror_.store().put(space, identity_, {});
  throw;
}

std::string_view RowChanges::fetch_images(const Record& record) {
  before_ = mirror_.store().find(kPieces, identity_);
  after_.clear();
  if (record.operation() == Operation::delete_rows) return before_;
  after_ = mirror_.fetcher()->piece_after(identity_);
  if (!after_.empty()) return before_;
  mirror_.store().put(kPieces, identity_, {});
  throw Malformed("the server cuts log records at 8000 bytes, and a large value has changed again since");
}

void RowChanges::change_row(Transaction& txn, Lsn lsn, const Record& record, const Site& site) {
  const Partition& partition = *site.partition;
  partition.identities.of_record(record, identity_);
  const auto is_edited = [&] {
    return txn.has_notes && txn.has_notes->edit && txn.has_notes->edit->identity == identity_ &&
           txn.has_notes->edit->site.partition->id == partition.id;
  };
  if (!is_edited()) end_edit(txn);
  const std::string_view before = read_images(record, partition.id);
  // The case of a letter in a key can change in place.
  const bool may_move = record.is_update() && !partition.identities.is_heap();
  if (may_move) partition.identities.of_row({}, after_, new_identity_);

  Step step{.identity = identity_,
            .before = mirror_.shown(partition.id, identity_, before),
            .after = type_of(after_) <= RowType::stub ? after_ : std::string_view(),
            .has_moved = may_move && new_identity_ != identity_};
  if (step.before.begin() != before.begin()) step.before = shown_ = step.before;
  if (partition.identities.is_heap()) follow_stubs(partition.id, step);
  if (txn.is_system) count_move(txn, partition, step.before, step.after);

  // The mirror is written last: rows that are fetched meanwhile are as before the record.
  UndoLog::Point point = audience_.point(txn, lsn);
  std::optional<Transaction::Edit> edit;
  if (is_edited() && (!step.before.empty() || !step.after.empty())) {
    edit = std::exchange(txn.notes().edit, std::nullopt);
    point.since = edit ? edit->since : lsn;
  }
  tell(txn, lsn, point, site, step, edit ? &*edit : nullptr);
  mirror_.write_row(txn, point, partition.id, identity_, before,
                    step.has_moved ? std::string_view() : after_);
  if (step.has_moved) mirror_.write_row(txn, point, partition.id, new_identity_, {}, after_);
}

void RowChanges::follow_stubs(PartitionId partition, Step& step) {
  const std::string_view either = step.after.empty() ? step.before : step.after;
  if (type_of(either) == RowType::forwarded) {
    const std::string_view home = StoredRow(either).home();
    const std::string_view stub = mirror_.stored(partition, home, PageId::at(home, 0));
    // Else the row is being moved, and its stub is yet to point here or has ceased to.
    const bool is_linked = type_of(stub) == RowType::stub && target_of_stub(stub) == step.identity;
    step = is_linked ? Step{.identity = home, .before = step.before, .after = step.after} : Step();
    return;
  }
  if (type_of(step.before) == RowType::stub) step.before = forwarded_row(partition, step.before, old_target_);
  if (type_of(step.after) == RowType::stub) {
    step.after = forwarded_row(partition, step.after, new_target_);
    require(!step.after.empty(), "a row is forwarded to a place that is not known");
  }
}

std::string_view RowChanges::forwarded_row(PartitionId partition, std::string_view stub, std::string& to) {
  const std::string_view target = target_of_stub(stub);
  to = mirror_.stored(partition, target, PageId::at(target, 0));
  return type_of(to) == RowType::forwarded ? to : std::string_view();
}

void RowChanges::change_piece(Transaction& txn, Lsn lsn, const Record& record, const Site& site) {
  identity_ = record.row_address();
  const std::string_view before =
      mirror_.is_cache() && record.is_cut() ? fetch_images(record) : read_images(record, kPieces);
  if (!txn.is_system && site.partition->is_attached && !(before.empty() && after_.empty())) {
    const BlobId blob = blob_of_piece(after_.empty() ? before : after_);
    begin_edit(txn, lsn, blob);
    Transaction::Notes& notes = txn.notes();
    bool is_of_edit = false;
    if (notes.edit) {
      Transaction::Edit& edit = *notes.edit;
      edit.last = lsn;
      blobs_of_row(mirror_.store().find(edit.site.partition->id, edit.identity),
                   [&](BlobId pointed) { is_of_edit = is_of_edit || pointed == blob; });
    }
    if (notes.edit && is_of_edit) {
      notes.edit->has_new_bytes = notes.edit->has_new_bytes || !after_.empty();
    } else if (!after_.empty()) {
      notes.orphans.try_emplace(blob, Transaction::Cause{.object = site.table->object, .lsn = lsn});
    }
  }
  mirror_.write(txn, audience_.point(txn, lsn), kPieces, identity_, before, after_);
}

void RowChanges::begin_edit(Transaction& txn, Lsn lsn, BlobId blob) {
  const std::string owner(mirror_.store().find(kOwners, bytes_of(blob)));
  if (owner.empty()) return;
  const auto partition = from_bytes<PartitionId>(owner);
  Transaction::Edit edit{.site = mirror_.catalog().site(partition),
                         .identity = owner.substr(sizeof partition),
                         .since = lsn,
                         .last = lsn};
  const std::optional<Transaction::Edit>& open = txn.notes().edit;
  if (open && open->site.partition->id == partition && open->identity == edit.identity) return;
  if (!edit.site || !edit.site.partition->is_attached) return;
  const std::string row(
      mirror_.shown(partition, edit.identity, mirror_.store().find(partition, edit.identity)));
  bool is_owner = false;
  blobs_of_row(row, [&](BlobId pointed) { is_owner = is_owner || pointed == blob; });
  if (!is_owner) return;

  end_edit(txn);
  if (const Site& told = audience_.site_for(txn, lsn, edit.site); told && needs_old_values(told)) {
    try {
      encode_before(txn, told, row, edit.before);
    } catch (const Malformed&) {
      edit.before.clear();
    }
  }
  txn.notes().edit = std::move(edit);
}

void RowChanges::end_edit(Transaction& txn) {
  if (!txn.has_notes) return;
  const std::optional<Transaction::Edit> edit = std::exchange(txn.has_notes->edit, std::nullopt);
  if (!edit || !edit->has_new_bytes) return;
  const std::string row(mirror_.store().find(edit->site.partition->id, edit->identity));
  UndoLog::Point point = audience_.point(txn, edit->last);
  point.since = edit->since;
  txn.undo.push({.point = point, .key = bytes_of(edit->site.partition->id)});
  const std::string_view identity =
      type_of(row) == RowType::forwarded ? StoredRow(row).home() : edit->identity;
  tell(txn, edit->since, point, edit->site, {.identity = identity, .before = row, .after = row}, &*edit);
}

void RowChanges::load(Transaction& txn, Lsn lsn, std::string_view image, const Site& site, bool is_move) {
  end_edit(txn);
  const Page page(image);
  if (!page.holds_data()) return;
  const Partition& partition = *site.partition;
  require(!is_move || page.holds_pieces() || !partition.is_attached || !partition.identities.is_heap(),
          "rows of a heap were moved in a way that is not known");
  const UndoLog::Point point = audience_.point(txn, lsn);
  page.rows([&](std::string_view address, std::string_view row) {
    if (page.holds_pieces()) return mirror_.write(txn, point, kPieces, address, {}, row);
    partition.identities.of_row(address, row, identity_);
    before_ = mirror_.store().find(partition.id, identity_);
    require(type_of(row) == RowType::ordinary, "a logged page has a row that is forwarded");
    if (!is_move && before_ != row)
      tell(txn, lsn, point, site, {.identity = identity_, .before = before_, .after = row}, nullptr);
    mirror_.write_row(txn, point, partition.id, identity_, before_, row);
  });
}

void RowChanges::tell(Transaction& txn, Lsn lsn, const UndoLog::Point& point, const Site& site,
                      const Step& step, const Transaction::Edit* edit) {
  if (step.before.empty() && step.after.empty()) return;
  const Site& told = audience_.site_for(txn, lsn, site);
  try {
    if (told && txn.is_system) {
      weigh(txn, told, step);
    } else if (told) {
      Change change{.op = Op::update, .schema = told.table->schema->number};
      if (step.before.empty()) change.op = Op::insert;
      if (step.after.empty()) change.op = Op::remove;
      const bool keeps_key = change.op == Op::update && told.partition->is_stored_by_key && !step.has_moved;
      if (edit != nullptr && needs_old_values(told)) {
        require(change.op != Op::insert, "a row is inserted in the place of one that is being changed");
        require(!edit->before.empty(), "the old bytes of an off-row value are not known");
        change.before = edit->before;
      } else if (change.op != Op::insert && (!keeps_key || audience_.lists())) {
        encode_before(txn, told, step.before, old_cells_);
        change.before = old_cells_;
      }
      if (change.op != Op::remove) {
        encode_after(txn, told, step, edit != nullptr && edit->has_new_bytes);
        change.after = new_cells_;
      }
      claim_key(txn, lsn, told, step, change);
      audience_.change(txn, change);
    }
  } catch (const Malformed& fault) {
    failure_ = std::string(site.table->name().text()).append(": ").append(fault.what());
    txn.doubt(site.table->object, lsn);
  }
  for (const std::string_view row : {step.before, step.after}) claim_orphans(txn, point, row);
}

void RowChanges::weigh(Transaction& txn, const Site& site, const Step& step) {
  std::size_t& balance = txn.notes().balances[site.table->object];
  balance += hash_of_values(site.partition->fields, step.after, value_);
  balance -= hash_of_values(site.partition->fields, step.before, value_);
}

bool RowChanges::needs_old_values(const Site& site) const {
  return audience_.lists() || site.table->schema->key.empty();
}

void RowChanges::encode_before(const Transaction& txn, const Site& site, std::string_view row,
                               std::string& to) {
  recycle(to, kMiB);
  const auto off_row = [&](std::size_t column, std::string_view pointer) {
    if (!needs_old_values(site) && !site.table->schema->is_key(column)) return append_unchanged(to);
    if (!is_orphan(txn, pointer)) return append_off_row(site.partition->fields[column], pointer, to);
    require(audience_.lists(), "the old bytes of an off-row value are not known");
    append_unchanged(to);
  };
  append_cells(site.partition->fields, row, off_row, to);
}

void RowChanges::encode_after(const Transaction& txn, const Site& site, const Step& step, bool is_edited) {
  recycle(new_cells_, kMiB);
  const auto off_row = [&](std::size_t column, std::string_view pointer) {
    const Field& field = site.partition->fields[column];
    const bool may_leave_out = !step.before.empty() && !is_edited && !needs_old_values(site) &&
                               !site.table->schema->is_key(column) && !is_orphan(txn, pointer);
    if (may_leave_out && pointer_in(StoredRow(step.before), field.place) == pointer)
      return append_unchanged(new_cells_);
    append_off_row(field, pointer, new_cells_);
  };
  append_cells(site.partition->fields, step.after, off_row, new_cells_);
}

void RowChanges::append_off_row(const Field& field, std::string_view pointer, std::string& to) {
  const auto find = [&](std::string_view address) {
    return mirror_.stored(kPieces, address, PageId::at(address, 0));
  };
  const Assembly result = assemble(pointer, find, value_);
  if (result == Assembly::whole) append_cell_with(to, [&] { field.decoder.append(value_, to); });
  if (result == Assembly::null) to += Cell::null().packed();
  recycle(value_, kMiB);
  if (result != Assembly::missing) return;
  require(audience_.lists(), "a piece of an off-row value is not known");
  append_unchanged(to);
}

void RowChanges::claim_key(Transaction& txn, Lsn lsn, const Site& site, const Step& step,
                           const Change& change) {
  const Schema& schema = *site.table->schema;
  if (audience_.lists() || schema.key.empty() || site.partition->is_stored_by_key) return;
  const auto key_of = [&](Row row) {
    std::string key;
    if (row.empty()) return key;
    split_row(row, cells_);
    key = bytes_of(site.table->object);
    for (const std::size_t column : schema.key) key += cells_[column].packed();
    return key;
  };
  const std::string old_key = key_of(change.before);
  const std::string new_key = key_of(change.after);
  const std::string row = std::string(bytes_of(site.partition->id)).append(step.identity);
  RowStore& store = mirror_.store();
  if (const std::string_view claim = store.find(claimed_keys(txn.id), old_key);
      !claim.empty() && claim != row)
    txn.doubt(site.table->object, lsn);
  if (old_key == new_key) return;
  txn.has_claims = true;
  if (!old_key.empty()) store.put(claimed_keys(txn.id), old_key, {});
  if (!new_key.empty()) store.put(claimed_keys(txn.id), new_key, row);
}

}  // namespace tc::mssql
