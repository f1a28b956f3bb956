#include "sources/oracle/replay/recorder.h"

#include <format>
#include <ranges>

namespace tc::oracle {
namespace {

constexpr std::size_t kMostUndonePieces = 32;
constexpr const char* kUnnamedLoad = "a direct-path load does not name its transaction";

bool starts_with_undone(std::string_view rest) {
  return !rest.empty() &&
         (opcode_at(rest, 0) == Opcode::undone || opcode_at(rest, 0) == Opcode::undone_first);
}

/// Those that are sure to, of all that can stand in a record alone.
bool writes_rows(RowOp op) {
  return op == RowOp::insert || op == RowOp::remove || op == RowOp::update || op == RowOp::overwrite ||
         op == RowOp::insert_many || op == RowOp::remove_many || op == RowOp::update_many;
}

/// The object by which the catalog finds it, whatever becomes of its partitions.
ObjectId lasting_object(const Table& table) {
  return table.is_index_organized ? table.segments.begin()->first : table.object;
}

}  // namespace

void Recorder::apply(const Record& record, OnCommit on_commit) try {
  record_ = &record;
  ++serial_;
  has_undo_ = false;
  if (!early_loads_.empty() && record.position() > start_) doubt_early_loads();
  for (std::string_view rest = record.write.write.vectors(record.ref); !rest.empty();) {
    const Vector vector(rest, record.write.write.dialect());
    if (is_ours(vector)) take(vector, rest, on_commit);
  }
} catch (const Malformed& fault) {
  throw record.damaged(fault.what());
}

bool Recorder::is_ours(const Vector& vector) {
  const std::uint16_t container = vector.container();
  const std::uint16_t ours = catalog_.dictionary().facts.container;
  if (container == 0 || ours != 0) return container == 0 || container == ours;
  if (only_container_ == 0) only_container_ = container;
  if (container == only_container_) return true;
  throw Error(ErrorKind::needs_operator,
              record_->damaged("it has changes of several containers, and the dictionary names none").what(),
              "Give a dictionary that was read in the pluggable database, with its \"con-id\".");
}

void Recorder::take(const Vector& vector, std::string_view& rest, OnCommit on_commit) {
  if (vector.is_encrypted()) return refuse_encrypted(vector);
  switch (vector.opcode()) {
    case Opcode::undo:
      return take_undo(vector, rest);
    case Opcode::begin:
      // Else it only links another undo block.
      if (const Xid xid = slot_xid(vector); xid.sequence != 0) open(xid).has_begun = true;
      return;
    case Opcode::end:
      return end(vector, on_commit);
    case Opcode::undone:
    case Opcode::undone_first:
      return undo_change(vector, nullptr);
    case Opcode::lob_marker:
      return take_lob_marker(vector);
    case Opcode::lob_edit:
    case Opcode::lob_block:
      return take_lob_data(vector, rest);
    case Opcode::loaded_block:
      return take_loaded_block(vector, on_commit);
    case Opcode::unlogged_blocks:
      if (const Subject* subject = catalog_.of_data_object(vector.data_object());
          subject != nullptr && subject->table != nullptr)
        return doubt_all(*subject->table, "rows were loaded with NOLOGGING", on_commit);
      if (const Subject* subject = catalog_.of_lob_segment(vector.data_object()))
        return doubt_all(*subject->table, "a LOB was written with NOLOGGING", on_commit);
      return take_unknown_load(vector.data_object(), on_commit);
    case Opcode::ddl: {
      Transaction& transaction = open(Ddl::xid_of(vector));
      return Ddl::add(vector, transaction.statements);
    }
    default:
      if (vector.layer() == kRowLayer || vector.layer() == kIndexLayer) take_change(vector, rest);
  }
}

void Recorder::refuse_encrypted(const Vector& vector) const {
  const Subject* subject = catalog_.of_data_object(vector.data_object());
  if (subject == nullptr) subject = catalog_.of_lob_segment(vector.data_object());
  if (subject == nullptr) return;
  throw Error(ErrorKind::needs_operator,
              record_
                  ->damaged(std::format("{} lies in an encrypted tablespace, whose redo cannot be decoded",
                                        subject->name()))
                  .what(),
              "Leave that table out with source.exclude, or move it to a tablespace that is not encrypted.");
}

Transaction* Recorder::find(Xid xid) {
  Transaction* seated = open_.find(xid.seat());
  return seated != nullptr && seated->xid == xid ? seated : nullptr;
}

Transaction& Recorder::open(Xid xid) {
  if (Transaction* known = find(xid)) return *known;
  // One that has the seat was rolled back by another instance, in a part of its thread that was not read.
  open_.close(xid.seat());
  Transaction& transaction = open_.add(xid.seat());
  transaction.xid = xid;
  transaction.serial = serial_;
  transaction.cursor = merger_.cursor();
  return transaction;
}

void Recorder::end(const Vector& vector, OnCommit on_commit) {
  const Xid xid = slot_xid(vector);
  early_loads_.erase(early_loads_.lower_bound({xid.number(), 0}),
                     early_loads_.upper_bound({xid.number(), UINT32_MAX}));
  std::ignore = open(xid);
  open_.close(xid.seat(), [&](Transaction& transaction) {
    if (!is_rolled_back(vector)) {
      strays_.hand_on(*record_, transaction, /*commits=*/true, transaction);
      on_commit(transaction, *record_, &vector);
      strays_.forget_read(lobs_);
    } else if (!strays_.empty()) {
      Transaction none(budget_);
      none.has_begun = true;
      strays_.hand_on(*record_, transaction, /*commits=*/false, none);
      on_commit(none, *record_, nullptr);
    }
  });
  last_end_ = serial_;
  lobs_.forget_used();
  lobs_.forget_before(open_.empty() ? serial_ : open_.oldest().serial);
}

void Recorder::take_undo(const Vector& undo, std::string_view rest) {
  const Dialect& dialect = undo.dialect();
  Fields fields = undo.fields();
  const Xid xid = dialect.xid(fields.next(), 8);
  const UndoEntry entry(fields.next(), dialect);
  if ((entry.flags & UndoEntry::kFirstOfTransaction) != 0) open(xid).has_begun = true;
  const Subject* subject = catalog_.of_object(entry.object);
  const bool is_indexed = subject != nullptr && subject->is_indexed();
  // Also if it is not captured, as a table in the same cluster can be.
  has_undo_ = entry.kind == Opcode::row_undo || entry.kind == Opcode::index_undo;
  if (subject == nullptr && entry.kind == Opcode::row_undo) pass_over(entry.object);
  if (subject == nullptr ||
      (entry.kind != (is_indexed ? Opcode::index_undo : Opcode::row_undo) && !entry.is_fragment()))
    return;

  Transaction& transaction = open(xid);
  if (entry.is_fragment()) {
    if ((entry.flags & UndoEntry::kTail) != 0) transaction.fragments.clear();
    transaction.fragments.emplace_back(undo.fields().bytes());
    return;
  }
  take_pair(transaction, *subject, undo, rest);
}

void Recorder::take_pair(Transaction& transaction, const Subject& subject, const Vector& undo,
                         std::string_view rest) {
  const Dialect& dialect = undo.dialect();
  const UndoEntry entry(undo.fields()[2], dialect);
  const bool is_indexed = subject.is_indexed();
  const Spot spot = transaction.spot_of(*record_);
  // A 5.2 that links the undo's new block can stand between them.
  std::string_view after = rest;
  Vector change;
  do {
    if (after.empty() || opcode_at(after, 0) == Opcode::undo) {
      if (!is_indexed && changes_values(PieceTarget::of(undo.fields()[4], dialect).op))
        transaction.add(
            {.object = entry.object, .spot = spot, .what = "undo lacks its change", .is_malformed = true});
      return;
    }
    change = Vector(after, dialect);
  } while (change.layer() != (is_indexed ? kIndexLayer : kRowLayer) || change.opcode() == Opcode::lob_marker);

  if (change.is_encrypted()) return;
  strays_.claim(*record_, transaction, change.fields().bytes(), Strays::kLast);

  try {
    std::string joined;
    Fields whole = undo.fields();
    if ((entry.flags & UndoEntry::kHead) != 0) {
      joined = join_undo(whole, std::exchange(transaction.fragments, {}));
      whole = Fields(joined, dialect);
    }
    const PieceTarget target = is_indexed ? PieceTarget() : PieceTarget::of(whole[4], dialect);
    transaction.push({.object = entry.object,
                      .spot = spot,
                      .address = target.address,
                      .kind = is_indexed ? Entry::Kind::index_row : Entry::Kind::row,
                      .undo_op = target.op,
                      .redo_code = change.code(),
                      .link = entry.link},
                     whole.bytes(), change.fields().bytes());
    const bool inserts = target.op == RowOp::remove || target.op == RowOp::remove_many;
    (subject.table == nullptr ? transaction.has_dictionary_changes
     : inserts                ? transaction.has_inserts
                              : transaction.has_other_changes) = true;
  } catch (const Malformed& fault) {
    transaction.add({.object = entry.object, .spot = spot, .what = fault.what(), .is_malformed = true});
  }
}

void Recorder::take_change(const Vector& change, std::string_view& rest) {
  if (std::exchange(has_undo_, false) && !starts_with_undone(rest)) return;
  if (starts_with_undone(rest)) {
    if (const Vector undone(rest, change.dialect()); !undone.is_encrypted()) undo_change(undone, &change);
    return;
  }
  if (change.layer() != kRowLayer || !writes_rows(RowOp{change.code()})) return;
  const Subject* subject = catalog_.of_data_object(change.data_object());
  if (subject == nullptr || record_->position() <= start_) return;
  throw Error(
      ErrorKind::needs_operator,
      record_->damaged(std::format("a change to {} has no undo before it", subject->name())).what(),
      "Turn on supplemental logging for the database (ALTER DATABASE ADD SUPPLEMENTAL LOG DATA) and, with "
      "containers, local undo. Then run `twincommit resync --all`.");
}

void Recorder::undo_change(const Vector& undone, const Vector* reverse) {
  const UndoEntry entry(undone.fields().peek(), undone.dialect());
  Transaction* seated = open_.find(Xid{.segment = undone.undo_segment(), .slot = entry.slot}.seat());
  if (seated == nullptr) return;
  Transaction& transaction = *seated;
  transaction.last_rollback = serial_;
  const auto trouble = [&](ObjectId object, const char* what, bool is_malformed) {
    transaction.add({.object = object,
                     .spot = transaction.spot_of(*record_),
                     .what = what,
                     .is_malformed = is_malformed});
  };
  for (const ObjectId object : std::exchange(transaction.loaded, {}) | std::views::values)
    trouble(object, "a transaction was rolled back in part after a direct-path load", false);

  const Subject* subject = catalog_.of_object(entry.object);
  if (subject == nullptr) return;
  const bool is_indexed = subject->is_indexed();
  if (entry.kind != (is_indexed ? Opcode::index_undo : Opcode::row_undo)) return;
  const PieceTarget target = reverse == nullptr || is_indexed
                                 ? PieceTarget()
                                 : PieceTarget::of(reverse->fields()[2], undone.dialect());
  while (const auto top = transaction.entries.top()) {
    const bool is_note =
        top->kind == Entry::Kind::lob_write || (top->kind == Entry::Kind::row && is_annotation(top->undo_op));
    const bool is_same = top->object == entry.object && top->kind != Entry::Kind::lob_write;
    if (reverse == nullptr) {
      if (is_note && is_same && top->link == entry.link) pop_change(transaction, *top);
      return;
    }
    if (is_same && (is_indexed ? top->link == entry.link : target == PieceTarget{top->address, top->undo_op}))
      return pop_change(transaction, *top);
    if (!is_note) break;
    transaction.entries.pop(*top);
  }
  // The change may lie before the first log.
  if (reverse != nullptr && (transaction.has_begun || transaction.entries.top()))
    trouble(entry.object, "a rollback undoes another change than the transaction's last", true);
}

void Recorder::pop_change(Transaction& transaction, const Transaction::Top& top) {
  const Table* table = catalog_.of_object(top.object)->table;
  auto& undone = transaction.undone;
  if (table != nullptr && !table->lob_segments.empty()) {
    const std::string bytes = transaction.entries.bytes(top);
    if (undone.size() == kMostUndonePieces) undone.erase(undone.begin());
    undone.emplace_back(bytes.substr(0, top.first_size), bytes.substr(top.first_size));
  }
  transaction.entries.pop(top);
  // A LOB's writes go with the change that brought it into its row, in any of its pieces.
  while (!undone.empty()) {
    const auto below = transaction.entries.top();
    if (!below || below->kind != Entry::Kind::lob_write) return;
    const std::string id = transaction.entries.bytes(*below);
    const auto oldest = std::ranges::find_last_if(
        undone, [&](const auto& piece) { return piece.first.contains(id) || piece.second.contains(id); });
    if (oldest.empty() || oldest.front().first.contains(id)) return;
    transaction.entries.pop(*below);
  }
}

void Recorder::take_lob_marker(const Vector& vector) {
  const std::optional<LobMarker> marker = LobMarker::of(vector);
  if (marker && catalog_.of_object(marker->object) != nullptr)
    open(marker->xid).note_lob_write(*record_, marker->object, marker->id);
}

void Recorder::take_lob_data(const Vector& vector, std::string_view rest) {
  const std::optional<LobData> data = LobData::of(vector);
  const Subject* subject = catalog_.of_lob_segment(data ? data->data_object : vector.data_object());
  if (subject == nullptr) return;
  if (starts_with_undone(rest)) return lobs_.spoil(subject->table->object, vector.block());
  if (!data) return;
  lobs_.add(subject->table->object, vector.block(), *data, serial_);
  if (!data->id) return;
  if (Transaction* writer = find(data->xid))
    writer->note_lob_write(*record_, subject->table->object, *data->id);
  if (data->page) strays_.take_page(*record_, serial_, *subject->table, *data->id);
}

void Recorder::take_loaded_block(const Vector& vector, OnCommit on_commit) {
  const LoadedBlock block(vector.fields());
  if (!block.is_data() && catalog_.of_lob_segment(block.data_object()) != nullptr)
    return take_lob_data(vector, {});
  const ObjectId data_object = block.is_data() ? block.data_object() : vector.data_object();
  const Subject* subject = catalog_.of_data_object(data_object);
  if (subject == nullptr || subject->table == nullptr) return take_unknown_load(data_object, on_commit);
  const Table& table = *subject->table;
  if (!block.is_data() || table.is_index_organized)
    return doubt_all(table, "a block was loaded that cannot be decoded", on_commit);
  if (!block.has_rows()) return;
  Transaction* transaction = find(block.xid());
  if (transaction == nullptr && record_->position() <= start_) {
    early_loads_[{block.xid().number(), lasting_object(table)}] = serial_;
    return;
  }
  if (transaction == nullptr) return doubt_all(table, kUnnamedLoad, on_commit);
  const Spot spot = transaction->spot_of(*record_);
  if (!transaction->loaded.emplace(vector.block(), table.object).second)
    return transaction->add(
        {.object = table.object, .spot = spot, .what = "a direct-path load wrote a block twice"});
  if (!table.lob_segments.empty()) strays_.claim(*record_, *transaction, vector.fields().bytes(), SIZE_MAX);
  transaction->push({.object = table.object,
                     .spot = spot,
                     .address = {.block = vector.block()},
                     .kind = Entry::Kind::loaded_block},
                    vector.fields().bytes(), {});
}

void Recorder::doubt_early_loads() {
  for (const auto& [load, serial] : std::exchange(early_loads_, {})) {
    for (Transaction& transaction : open_) {
      if (transaction.serial > serial) break;
      transaction.add({.object = load.second, .spot = transaction.spot_of(*record_), .what = kUnnamedLoad});
    }
  }
}

void Recorder::recall_loads(const std::set<ObjectId>& data_objects) {
  unknown_loads_ = data_objects;
  passed_over_.insert(data_objects.begin(), data_objects.end());
}

void Recorder::forget_load(ObjectId data_object) {
  if (unknown_loads_.erase(data_object) == 0) return;
  passed_over_.erase(data_object);
  last_passed_over_ = 0;
  has_news_of_loads_ = true;
}

void Recorder::take_unknown_load(ObjectId data_object, OnCommit on_commit) {
  pass_over(data_object);
  if (record_->ref.scn <= catalog_.dictionary().scn && unknown_loads_.insert(data_object).second)
    has_news_of_loads_ = true;
  for (const ObjectId object : displaced_) {
    if (const Table* table = catalog_.table_of(object); table != nullptr && !table->segments.empty())
      doubt_all(*table, "rows were loaded into a segment that may be its new one", on_commit);
  }
}

/// It may be the work of any open transaction, or of none.
void Recorder::doubt_all(const Table& table, const char* why, OnCommit on_commit) {
  const ObjectId object = lasting_object(table);
  const std::uint64_t since = std::exchange(doubted_[table.object], serial_);
  const auto doubt = [&](Transaction& transaction) {
    transaction.add({.object = object, .spot = transaction.spot_of(*record_), .what = why});
  };
  for (Transaction& transaction : open_ | std::views::reverse) {
    if (transaction.serial <= since) break;
    doubt(transaction);
  }
  // A loader that is in doubt already is still open.
  if (since > last_end_ && !open_.empty()) return;
  Transaction none(budget_);
  none.has_begun = true;
  doubt(none);
  on_commit(none, *record_, nullptr);
}

}  // namespace tc::oracle
