#include "sources/sqlserver/replay/replayer.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "io/log.h"
#include "sources/sqlserver/replay/position.h"

namespace tc::mssql {

Replayer::Replayer(Mirror& mirror, Audience& audience, const Log& log)
    : mirror_(mirror),
      audience_(audience),
      log_(log),
      rows_(mirror, audience),
      catalog_(mirror, audience),
      loose_(mirror.spill_dir()) {
  loose_.is_system = true;
}

void Replayer::apply(Lsn lsn, const Record& record) {
  const Operation operation = record.operation();
  if (operation == Operation::begin) return begin(lsn, record);
  if (operation == Operation::commit) return commit(lsn, record);
  if (operation == Operation::abort) {
    Transaction* txn = find(record.txn());
    if (txn == nullptr) return;
    roll_back(*txn, {}, record.restores_rows());
    audience_.abort(*txn);
    audience_.adopt(altered_by(*txn));
    return close(*txn);
  }
  if (record.compensates()) {
    if (Transaction* txn = find(record.txn())) roll_back(*txn, record.previous(), record.restores_rows());
  } else if (operation == Operation::savepoint) {
    if (Transaction* txn = find(record.txn())) rows_.end_edit(*txn);
  } else if (operation == Operation::set_bits) {
    note_bulk_allocation(record);
  } else if (record.is_on_table() &&
             (record.changes_row() || operation == Operation::format_page || record.is_unknown())) {
    change_page(lsn, record);
  }
}

Transaction* Replayer::find(TxnId id) {
  if (last_ != nullptr && last_->id == id) return last_;
  const auto found = open_.find(id);
  return found == open_.end() ? nullptr : last_ = found->second.get();
}

Transaction& Replayer::open(TxnId id, Lsn begin) {
  std::unique_ptr<Transaction>& txn = open_[id];
  require(!txn, "a transaction begins twice");
  txn = spare_ ? std::move(spare_) : std::make_unique<Transaction>(mirror_.spill_dir());
  txn->id = id;
  txn->begin = begin;
  txn->outer = 0;
  txn->is_system = txn->moves_pages = txn->allocates_in_bulk = txn->has_changes = txn->has_claims = false;
  begins_.insert(begin);
  return *(last_ = txn.get());
}

Transaction& Replayer::transaction_of(const Record& record) {
  if (record.txn() == 0) return loose_;
  if (Transaction* txn = find(record.txn())) return *txn;
  require(audience_.lists(), "a transaction lacks its start");
  return open(record.txn(), {});
}

void Replayer::close(Transaction& txn) {
  if (txn.has_claims) mirror_.store().clear(claimed_keys(txn.id));
  txn.undo.truncate(0);
  txn.has_notes.reset();
  begins_.erase(txn.begin);
  last_ = nullptr;
  spare_ = std::move(open_.extract(txn.id).mapped());
}

void Replayer::begin(Lsn lsn, const Record& record) {
  Transaction& txn = open(record.txn(), lsn);
  txn.outer = record.outer_txn();
  txn.is_system = record.is_system_txn();
  txn.moves_pages = record.has_name(u"SwapPage");
  txn.allocates_in_bulk = txn.is_system && record.has_name(u"BulkExtentAlloc");
}

void Replayer::commit(Lsn lsn, const Record& record) {
  Transaction& txn = transaction_of(record);
  require(&txn != &loose_, "a commit names no transaction");
  time_us_ = datetime_us(slice(record.bytes(), 24, 8)) - std::chrono::microseconds(log_.utc_offset()).count();
  std::vector<std::pair<ObjectId, TablePtr>> altered;
  if (txn.has_notes) {
    rows_.end_edit(txn);
    warn(0, rows_.take_failure());
    Transaction::Notes& notes = *txn.has_notes;
    for (const Transaction::Cause& cause : notes.orphans | std::views::values) txn.doubt(cause.object, lsn);
    for (const auto& [object, balance] : notes.balances) {
      if (balance != 0) txn.doubt(object, lsn);
    }
    catalog_.check_loads(txn, lsn);
    altered = altered_by(txn);
    for (const auto& [object, table] : altered) catalog_.settle(txn, lsn, object, table);
    for (const PartitionId partition : notes.dropped | std::views::keys) {
      if (mirror_.catalog().rows().object_of(partition) == 0) mirror_.drop(partition);
    }
  }
  if (txn.begin == Lsn() && txn.has_changes) {
    log::warning(
        std::format("The transaction that commits at {} began before the log does, so its first changes "
                    "may be missing.",
                    lsn.text()));
  }
  begins_.erase(txn.begin);
  audience_.commit(txn, {.position = position_of(lsn), .txn = txn.id, .time_us = time_us_},
                   begins_.empty() ? lsn : *begins_.begin(), altered);
  close(txn);
}

void Replayer::mark(Lsn next, Lsn last) {
  if (loose_.has_notes) {
    for (const auto& [object, balance] : loose_.has_notes->balances) {
      if (balance != 0) loose_.doubt(object, last);
    }
  }
  audience_.commit(loose_, {.position = position_before(next), .time_us = time_us_},
                   begins_.empty() ? last : *begins_.begin(), altered_by(loose_));
  loose_.undo.truncate(0);
  loose_.has_notes.reset();
}

std::vector<std::pair<ObjectId, TablePtr>> Replayer::altered_by(const Transaction& txn) {
  std::vector<std::pair<ObjectId, TablePtr>> tables;
  if (!txn.has_notes) return tables;
  for (const ObjectId object : txn.has_notes->altered) {
    // Statistics are made in a transaction of their own, also while another has altered their table.
    const bool is_unsettled = std::ranges::any_of(open_ | std::views::values, [&](const auto& other) {
      return other.get() != &txn && other->has_notes && other->has_notes->unsettled.contains(object);
    });
    if (is_unsettled) continue;
    TablePtr table = mirror_.catalog().table(object);
    if (!table) mirror_.catalog().forget(object);
    if (table || audience_.tables().find(object)) tables.emplace_back(object, std::move(table));
  }
  return tables;
}

void Replayer::roll_back(Transaction& txn, Lsn to, bool restores_rows) {
  std::optional<LogSink::Mark> mark;
  txn.undo.truncate(txn.undo.walk_back(to, [&](const UndoLog::Entry& entry) {
    if (entry.space == kOrphans) {
      txn.notes().orphans[from_bytes<BlobId>(entry.key)] = from_bytes<Transaction::Cause>(entry.previous);
    } else if (entry.space == kUnsettled) {
      txn.notes().unsettled.erase(from_bytes<ObjectId>(entry.key));
    } else {
      mirror_.take_back(entry, restores_rows);
    }
    mark = entry.point.mark;
    // The change is withdrawn as a whole, so the rollback must go on to its first record.
    if (entry.point.since < entry.point.lsn && is_of_rows(entry.space)) {
      const PartitionId partition = entry.space != 0 ? entry.space : from_bytes<PartitionId>(entry.key);
      txn.doubt(mirror_.catalog().rows().object_of(partition), entry.point.since);
    }
  }));
  if (mark) audience_.rollback_to(txn, *mark);
  if (!txn.has_notes) return;
  Transaction::Notes& notes = *txn.has_notes;
  if (notes.edit && notes.edit->since > to) notes.edit.reset();
  if (notes.edit) notes.edit->last = std::min(notes.edit->last, to);
  absl::erase_if(notes.orphans, [&](const auto& orphan) { return orphan.second.lsn > to; });
  absl::erase_if(notes.doubts, [&](const auto& doubt) { return doubt.second > to; });
}

void Replayer::abandon() {
  for (const auto& txn : open_ | std::views::values) audience_.abort(*txn);
}

void Replayer::uncommitted(absl::FunctionRef<void(const UndoLog::Entry&)> visit) {
  for (const auto& txn : open_ | std::views::values) txn->undo.walk_back({}, visit);
}

void Replayer::note_bulk_allocation(const Record& record) {
  const Transaction* txn = find(record.txn());
  Transaction* outer = txn != nullptr && txn->allocates_in_bulk ? find(txn->outer) : nullptr;
  if (outer == nullptr) return;
  const Site& site = mirror_.catalog().site(mirror_.catalog().rows().partition_of(record.unit()));
  if (!site || !site.partition->is_attached) return;
  Transaction::Notes& notes = outer->notes();
  notes.filled.insert(site.partition->id);
  // A log backup says itself whether it has such a load, and off-row values are fetched.
  if (!mirror_.is_cache() ||
      !UnitRow(mirror_.catalog().rows().select(SystemTable::sysallocunits, record.unit()).front()).holds_rows)
    return;
  if (notes.filled_by_pages.insert(site.partition->id).second) notes.loaded.erase(site.partition->id);
}

void Replayer::change_page(Lsn lsn, const Record& record) {
  Catalog& catalog = mirror_.catalog();
  const bool changes_row = record.changes_row();
  if (changes_row && !record.is_update()) {
    const RowType type = type_of(record.element_start());
    if (record.partition() == 0 || type == RowType::index || type == RowType::index_ghost) return;
  }
  if (const std::optional<SystemTable> table =
          system_table(changes_row ? record.partition() : record.unit())) {
    if (!changes_row || record.is_on_piece()) return;
    rows_.end_edit(transaction_of(record));
    return catalog_.change(transaction_of(record), lsn, record, *table);
  }
  if (record.operation() == Operation::format_page && record.elements().is_done()) return;
  const PartitionId id = changes_row ? record.partition() : catalog.rows().partition_of(record.unit());
  if (const Site& present = catalog.site(id); present.partition != site_.partition) site_ = present;
  const Site& site = site_;
  if (!site) {
    const bool is_users = id >> 56U == 1 && !record.is_on_piece() && catalog.rows().object_of(id) == 0;
    if (is_users && audience_.lists() && !std::exchange(has_warned_of_strangers_, true)) {
      log::warning("The log has changes of tables whose columns it does not tell. They are not listed.",
                   {.fix = "Add the database's data file or a full backup to source.files."});
    }
    return;
  }
  const bool is_kept =
      site.table->is_chosen || also_kept_.contains(id) || audience_.tables().find(site.table->object);
  if (!is_kept || !site.partition->is_readable) {
    if (mirror_.is_cache() && record.is_on_piece()) mirror_.store().put(kPieces, record.row_address(), {});
    return mirror_.leave_out(id);
  }
  if (site.partition->is_built_online) mirror_.note_built_online(id);

  Transaction& txn = transaction_of(record);
  try {
    change_table(txn, lsn, record, site);
    warn(site.table->object, rows_.take_failure());
  } catch (const Malformed& fault) {
    mirror_.lose(id, std::format("{} ({})", fault.what(), log_.where()));
    if (!audience_.site_for(txn, lsn, site)) return;
    txn.doubt(site.table->object, lsn);
    warn(site.table->object, std::format("{}: {}", site.table->name().text(), fault.what()));
  }
}

void Replayer::change_table(Transaction& txn, Lsn lsn, const Record& record, const Site& site) {
  if (mirror_.is_cache() && record.operation() == Operation::format_page && record.is_cut()) {
    // The rows that point at such pieces come on cut pages too, or fetch them.
    if (record.is_on_piece() || txn.moves_pages || !site.partition->is_attached) return;
    throw Malformed("the server cuts log records at 8000 bytes, and a bulk load logs whole pages");
  }
  if (record.changes_row()) {
    if (txn.has_notes && !txn.has_notes->filled.empty() &&
        !txn.has_notes->filled_by_pages.contains(site.partition->id))
      txn.has_notes->loaded.insert(site.partition->id);
    return record.is_on_piece() ? rows_.change_piece(txn, lsn, record, site)
                                : rows_.change_row(txn, lsn, record, site);
  }
  if (record.is_unknown()) {
    throw Malformed(std::format("a log record has the operation {}, which is not known",
                                std::to_underlying(record.operation())));
  }
  const std::string_view image = record.page_image();
  if (image.empty()) return;
  // What the server does for a transaction is rolled back with it.
  Transaction* outer = txn.is_system && !txn.moves_pages ? find(txn.outer) : nullptr;
  Transaction& loader = outer != nullptr ? *outer : txn;
  loader.notes().loaded.insert(site.partition->id);
  const bool is_move = txn.moves_pages || txn.is_system;
  if (is_move && !txn.moves_pages && !record.is_on_piece() && audience_.site_for(loader, lsn, site))
    loader.doubt(site.table->object, lsn);
  rows_.load(loader, lsn, image, site, is_move);
}

void Replayer::warn(ObjectId object, const std::string& failure) {
  if (failure.empty()) return;
  const auto [last, is_first] = warned_.try_emplace(object, Clock::now());
  if (!is_first && Clock::now() - last->second < 1min) return;
  last->second = Clock::now();
  log::warning(std::format("Cannot decode a change of {} ({}).", failure, log_.where()));
}

}  // namespace tc::mssql
