#include "sources/db2/replay/replayer.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <set>

#include "io/clock.h"
#include "io/log.h"

namespace tc::db2 {
namespace {

constexpr std::int64_t kMicrosecondsPerSecond = 1'000'000;

Work::Kind undone_by(Work::Kind kind) {
  return kind == Work::Kind::undo_insert   ? Work::Kind::insert
         : kind == Work::Kind::undo_remove ? Work::Kind::remove
                                           : Work::Kind::update;
}

}  // namespace

Replayer::Replayer(Tables& tables, ByteOrder order, SpoolBudget& budget, Position start, Purpose purpose,
                   Witness& witness, LogSink& sink)
    : tables_(tables),
      order_(order),
      budget_(budget),
      is_listing_(purpose == Purpose::list),
      keeps_history_(purpose == Purpose::keep_history),
      witness_(witness),
      sink_(sink),
      sender_(is_listing_, [this](const Change& change) { send_change(change); }),
      open_(budget),
      position_(start),
      commit_{.time_us = now_ms() * 1000} {
  send_news();
}

void Replayer::apply(const Record& record) {
  const Tid tid = parent_of(record.tid);
  switch (record.kind) {
    case Record::Kind::work:
    case Record::Kind::compensation:
    case Record::Kind::information:
      return take_work(record);
    case Record::Kind::subtransaction:
      return join(record);
    case Record::Kind::bookkeeping:
      return;
    case Record::Kind::load:
      // It counts whether or not its transaction is seen to commit.
      if (const TableId part = loaded_table(record, order_); tables_.of_part(part) != nullptr) {
        Transaction load(budget_);
        load.add({.part = part, .lri = record.lri, .what = "a LOAD does not log its rows"});
        commit(load, record.lri);
      }
      return;
    case Record::Kind::commit:
      commit_.time_us = std::int64_t{order_.u32(record.body, 0)} * kMicrosecondsPerSecond;
      break;
    case Record::Kind::pending_list:
    case Record::Kind::abort:
      break;
  }
  // A subtransaction's work ends with its parent.
  if (tid != record.tid) return;
  open_.close(tid, [&](Transaction& ended) {
    if (record.kind != Record::Kind::abort) commit(ended, record.lri);
  });
  if (!parents_.empty()) absl::erase_if(parents_, [&](const auto& link) { return link.second == tid; });
}

Tid Replayer::parent_of(Tid tid) const {
  const auto found = parents_.find(tid);
  return found == parents_.end() ? tid : found->second;
}

Transaction& Replayer::open(const Record& record) {
  const Tid tid = parent_of(record.tid);
  if (Transaction* known = open_.find(tid)) return *known;
  Transaction& transaction = open_.add(tid);
  transaction.tid = tid;
  transaction.first = record.lri;
  return transaction;
}

void Replayer::join(const Record& record) {
  const Tid child = six_bytes(record.body, 0);
  const Tid parent = parent_of(record.tid);
  if (child == parent) return;
  // It is open from here on, so that a restart reads this record again.
  Transaction& whole = open(record);
  if (Transaction* found = open_.find(child)) {
    Transaction& part = *found;
    if (part.first < whole.first) {
      whole.first = part.first;
      open_.move_before(parent, child);
    }
    const auto last = whole.entries.top();
    part.entries.consume([&](const Entry& entry, std::string_view bytes) {
      if (last && entry.lri < last->lri)
        whole.add({.part = entry.part, .lri = entry.lri, .what = "a subtransaction ran beside its parent"});
      whole.entries.push(entry, bytes);
    });
    whole.events.append_range(part.events);
    whole.troubles.append_range(part.troubles);
    whole.has_inserts = whole.has_other_changes = true;
    open_.close(child);
  }
  parents_[child] = parent;
}

void Replayer::take_work(const Record& record) {
  using enum Work::Kind;
  const Work work(record, order_);
  if (work.kind == nothing || work.kind == statement) return;
  if (tables_.of_part(work.table) == nullptr) {
    if (work.kind == drop) strangers_.erase(work.table);
    if (work.kind <= update && strangers_.insert(work.table).second) has_new_stranger_ = true;
    return;
  }
  Transaction& transaction = open(record);
  const auto trouble = [&](std::string what, bool is_malformed) {
    transaction.add(
        {.part = work.table, .lri = record.lri, .what = std::move(what), .is_malformed = is_malformed});
  };
  if (record.sqlcode != 0) {
    constexpr std::int32_t kDictionaryGone = -204;
    if (record.sqlcode == kDictionaryGone) return trouble("a compressed row's dictionary is gone", false);
    if (tables_.of_part(work.table)->is_forgiven) return trouble("a row could not be decompressed", false);
    throw Error(
        ErrorKind::transient,
        std::format("The server could not decompress the row of {} at LRI {} (SQLCODE {}).",
                    tables_.of_part(work.table)->table->name().text(), record.lri.text(), record.sqlcode),
        "Nothing: it is read again. If that goes on, see db2diag.log, and `resync` the table.");
  }
  try {
    Entry entry{.lri = record.lri, .part = work.table, .kind = std::to_underlying(work.kind)};
    if (work.kind <= undo_update) {
      take_rows(transaction, record, work);
    } else if (work.kind == undo_out_of_row) {
      transaction.undo_out_of_row();
    } else if (work.kind <= lob_untold) {
      if (work.kind != out_of_row) entry.column = work.column();
      transaction.entries.push(entry, work.kind == lob_data ? work.data() : "");
    } else if (work.kind == unknown) {
      trouble(std::format("the function {} of the component {} is not known", work.function, work.component),
              true);
    } else {
      if (work.kind == truncate && !transaction.entries.empty())
        trouble("it was truncated amid a transaction", false);
      transaction.events.push_back({.part = work.table, .lri = record.lri, .kind = work.kind});
    }
  } catch (const Malformed& fault) {
    trouble(fault.what(), true);
  }
}

void Replayer::take_rows(Transaction& transaction, const Record& record, const Work& work) {
  std::vector<Rid> undone;
  work.for_each_row([&](Rid rid, std::string_view old_row, std::string_view new_row) {
    if (work.kind > Work::Kind::update) return undone.push_back(rid);
    transaction.entries.push({.lri = record.lri,
                              .rid = rid,
                              .part = work.table,
                              .old_size = static_cast<std::uint32_t>(old_row.size()),
                              .kind = std::to_underlying(work.kind)},
                             old_row, new_row);
    (work.kind == Work::Kind::insert ? transaction.has_inserts : transaction.has_other_changes) = true;
  });
  // Those of one record may be listed in either order.
  if (const auto top = undone.size() > 1 ? transaction.entries.top() : std::nullopt;
      top && top->rid == undone.back())
    std::ranges::reverse(undone);
  for (const Rid rid : undone) {
    if (!transaction.undo_row(work.table, rid, undone_by(work.kind)))
      transaction.add({.part = work.table,
                       .lri = record.lri,
                       .what = "a compensation undoes another change than the transaction's last"});
  }
}

void Replayer::reach(Lri next) {
  // Up to the checkpoint, the tables are those that were stored with it.
  if (next.position() <= position_) return;
  if (!is_listing_) tables_.reach(next);
  // The sink must see each generation of a table's column ids.
  send_news();
  if (std::exchange(has_new_stranger_, false) && !is_listing_) tables_.look_for_parts(strangers_, next);
  send_news();
}

void Replayer::report_progress(Lri next, std::uint64_t turn) {
  if (next.position_before(turn) <= position_) return;
  commit_.position = next.position_before(turn);
  commit_.txn = 0;
  send_commit(next);
}

void Replayer::commit(Transaction& transaction, Lri lri) {
  if (lri.position() <= position_ || transaction.is_empty()) return;
  reach(lri);
  commit_.position = lri.position();
  commit_.txn = transaction.tid;
  witness_.on_commit(commit_.position);
  if (!transaction.events.empty()) follow_events(transaction, lri);
  sender_.send(transaction, [&](TableId part) -> const Table* {
    const KnownTable* known = tables_.of_part(part);
    if (known == nullptr) return nullptr;
    if (known->valid_from < lri) return known->table.get();
    if (is_listing_ && !known->is_forgiven) doubt(*known, lri, "its rows were stored in another way then");
    return nullptr;
  });
  judge_troubles(transaction, lri);
  send_commit(lri);
}

void Replayer::follow_events(Transaction& transaction, Lri lri) {
  std::vector<TableId> followed;
  for (const Event& event : transaction.events) {
    const KnownTable* known = tables_.of_part(event.part);
    if (known == nullptr || std::ranges::contains(followed, known->table->definition.id)) continue;
    followed.push_back(known->table->definition.id);
    // Before the news is sent: a run that stops here must not have stored that it passes these changes over.
    if (tables_.follow(event.part, transaction.events, lri) && tables_.of_part(followed.back()) != nullptr)
      doubt(*known, lri, "a column or partition was dropped or attached, or changes were not logged");
  }
  send_news();
  for (const TableId id : followed) {
    const KnownTable* known = tables_.of_part(id);
    if (known == nullptr || std::ranges::contains(unreadable_, known->table->schema->number)) continue;
    std::set<TableId> truncated;
    for (const Event& event : transaction.events) {
      if (event.kind == Work::Kind::truncate && tables_.of_part(event.part) == known)
        truncated.insert(event.part);
    }
    if (truncated.empty() || lri <= known->valid_from) continue;
    if (is_listing_ && truncated.size() >= known->table->definition.parts.size()) {
      send_change({.op = Op::truncate, .schema = known->table->schema->number});
    } else {
      // Utilities truncate a table's objects too, and keep its rows. A copy of an empty table costs little.
      doubt(*known, lri, "it or a part of it was truncated");
    }
  }
}

void Replayer::judge_troubles(const Transaction& transaction, Lri lri) {
  for (const Trouble& trouble : transaction.troubles) {
    const KnownTable* known = tables_.of_part(trouble.part);
    // A LOAD can be the very first record from there on.
    if (known == nullptr || (lri <= known->valid_from && trouble.lri < known->valid_from)) continue;
    const std::string name = known->table->name().text();
    if (trouble.is_malformed &&
        (is_listing_ || (!known->is_forgiven && !tables_.may_have_changed(*known, lri)))) {
      throw Error(ErrorKind::corrupt,
                  std::format("Cannot read the log record of {} at LRI {}: {}.", name, trouble.lri.text(),
                              trouble.what),
                  std::format("Report this with the server's version. To go on past it, run `twincommit "
                              "resync {}`, or leave the table out with source.exclude.",
                              name));
    }
    doubt(*known, trouble.lri, trouble.what);
  }
}

void Replayer::doubt(const KnownTable& known, Lri lri, std::string_view why) {
  const Table& table = *known.table;
  if (std::ranges::contains(unreadable_, table.schema->number)) return;
  const std::string name = table.name().text();
  const std::string cause =
      std::format("At LRI {} the log does not tell what became of {}: {}.", lri.text(), name, why);
  if (keeps_history_ && tables_.is_past_copying(known, Lri::of(commit_.position))) {
    throw Error(ErrorKind::needs_operator,
                cause +
                    " The table is gone, so no copy can stand for those changes. The run stops, since going "
                    "on would lose the table's history.",
                std::format("To go on without them, add {} to source.exclude for one run.", name));
  }
  unreadable_.push_back(table.schema->number);
  witness_.on_change({.op = Op::unreadable, .schema = table.schema->number});
  log::warning(cause, {.table = name});
}

void Replayer::send_change(const Change& change) {
  witness_.on_change(change);
  sink_.change(commit_.txn, change);
}

void Replayer::send_commit(Lri next) {
  sink_.commit(commit_, bytes_of(open_.empty() ? next : std::min(open_.oldest().first, next)), unreadable_);
  unreadable_.clear();
  position_ = commit_.position;
}

void Replayer::send_news() {
  if (!tables_.has_news()) return;
  witness_.on_tables(tables_.all());
  sink_.tables(tables_.take_news());
}

}  // namespace tc::db2
