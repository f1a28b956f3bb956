#include "sources/postgres/decode/pgoutput.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "sources/postgres/decode/alignment.h"
#include "sources/postgres/decode/lsn.h"
#include "sources/postgres/decode/visibility.h"

namespace tc::pgsource {

void PgoutputDecoder::set_layouts(Layouts layouts) {
  layouts_ = std::move(layouts);
  const auto forget = [](Descriptions& descriptions) {
    for (Described& described : descriptions | std::views::values) described.is_resolved = false;
  };
  forget(descriptions_);
  for (Open& open : streamed_ | std::views::values) forget(open.descriptions);
}

bool PgoutputDecoder::is_reading(const std::set<Oid>& relations) const {
  const auto touches = [&](const Open& open) { return open.ended.touches(relations); };
  return (whole_ && touches(*whole_)) || std::ranges::any_of(streamed_ | std::views::values, touches);
}

bool PgoutputDecoder::restart() {
  if (completer_ != nullptr) completer_->flush();
  const bool any = is_reading();
  if (whole_) sink_.abort(whole_->ended.commit.txn);
  for (const Xid xid : streamed_ | std::views::keys) sink_.abort(xid);
  sink_.abort(last_ended_);
  whole_.reset();
  streamed_.clear();
  block_ = nullptr;
  descriptions_.clear();
  earliest_commit_ = 0;
  return any;
}

std::optional<EndedTransaction> PgoutputDecoder::feed(std::string_view message) {
  WireReader wire(message);
  const char type = wire.tag();
  if (std::string_view("BScA").contains(type) && (whole_ || block_ != nullptr)) {
    throw malformed("a transaction inside another");
  }
  switch (type) {
    case 'B':
      earliest_commit_ = wire.number<Lsn>();
      wire.bytes(sizeof(std::int64_t));  // The commit repeats its time.
      whole_.emplace(Open()).ended.commit.txn = wire.number<Xid>();
      break;
    case 'C': {
      if (!whole_) throw malformed("a commit without a beginning");
      Open open = std::move(*whole_);
      whole_.reset();
      return end(std::move(open), wire);
    }
    case 'S': {
      const auto xid = wire.number<Xid>();
      const bool is_first = wire.tag() != 0;
      if (is_first == streamed_.contains(xid))
        throw malformed("a transaction with no beginning, or with two");
      block_ = &streamed_[xid];
      block_->ended.commit.txn = xid;
      break;
    }
    case 'E':
      if (block_ == nullptr) throw malformed("the end of a block that had no beginning");
      block_ = nullptr;
      break;
    case 'c': {
      auto node = streamed_.extract(wire.number<Xid>());
      if (node.empty()) throw malformed("a commit without a beginning");
      // The server takes these as known from here on.
      for (auto& [relation, described] : node.mapped().descriptions)
        descriptions_[relation] = std::move(described);
      return end(std::move(node.mapped()), wire);
    }
    case 'A': {
      const auto xid = wire.number<Xid>();
      abort(xid, wire.number<Xid>());
      break;
    }
    case 'O':  // The origin of a transaction that was itself replicated.
      break;
    default:
      feed_content(type, wire);
  }
  return std::nullopt;
}

PgoutputDecoder::Open& PgoutputDecoder::current() {
  if (block_ != nullptr) return *block_;
  if (!whole_) throw malformed("a change outside any transaction");
  return *whole_;
}

void PgoutputDecoder::feed_content(char type, WireReader& wire) {
  const Xid xid = block_ != nullptr ? wire.number<Xid>() : 0;
  switch (type) {
    case 'I':
    case 'U':
    case 'D':
      note_subtransaction(xid);
      return row_change(type, wire);
    case 'T':
      note_subtransaction(xid);
      return truncate(wire);
    case 'R': {
      current().ended.may_follow_ddl = true;
      const auto relation = wire.number<Oid>();
      (block_ != nullptr ? block_->descriptions : descriptions_)[relation] = {.body =
                                                                                  std::string(wire.rest())};
      return;
    }
    case 'M': {
      const bool transactional = (wire.number<std::uint8_t>() & 1U) != 0;
      wire.number<Lsn>();
      if (transactional && wire.text() == kMarkerPrefix) current().has_marker = true;
      return;
    }
    case 'Y':  // A type's name. The catalog tells more.
      return;
    default:
      throw malformed("a message of an unknown kind");
  }
}

// While a subtransaction is open, later ids go to its descendants only. So rolling one back discards all
// from the first change whose id is not earlier.
void PgoutputDecoder::note_subtransaction(Xid xid) {
  if (block_ == nullptr) return;
  const TxnId txn = block_->ended.commit.txn;
  const Xid latest = block_->savepoints.empty() ? static_cast<Xid>(txn) : block_->savepoints.back().xid;
  if (!precedes(latest, xid)) return;
  block_->savepoints.push_back({.xid = xid,
                                .unreadable = static_cast<std::uint32_t>(block_->ended.unreadable.size()),
                                .mark = sink_.mark(txn)});
}

void PgoutputDecoder::abort(Xid xid, Xid subtransaction) {
  const auto found = streamed_.find(xid);
  if (found == streamed_.end()) return;
  if (xid == subtransaction) {
    streamed_.erase(found);
    return sink_.abort(xid);
  }
  auto& savepoints = found->second.savepoints;
  const auto first = std::ranges::partition_point(
      savepoints, [&](const auto& point) { return precedes(point.xid, subtransaction); });
  if (first == savepoints.end()) return;
  sink_.rollback_to(xid, first->mark);
  found->second.ended.unreadable.resize(first->unreadable);
  savepoints.erase(first, savepoints.end());
}

const Layout* PgoutputDecoder::readable_layout(Oid relation) {
  Descriptions& descriptions =
      block_ != nullptr && block_->descriptions.contains(relation) ? block_->descriptions : descriptions_;
  const auto found = descriptions.find(relation);
  if (found == descriptions.end()) throw malformed("a change to a table that it had not described");
  Described& described = found->second;
  if (describer_ != nullptr) {
    if (!std::exchange(described.is_resolved, true))
      described.aligned = describer_->layout(relation, described.body);
    return described.aligned ? &*described.aligned : nullptr;
  }
  EndedTransaction& txn = current().ended;
  const bool is_first = std::exchange(described.last_txn, txn.commit.txn) != txn.commit.txn;
  // A later commit leaves fewer shapes in question.
  if (!described.is_resolved || (is_first && described.layout != nullptr && !described.aligned)) {
    const auto layout = layouts_.find(relation);
    described.layout = layout == layouts_.end() ? nullptr : &layout->second;
    described.aligned = described.layout == nullptr
                            ? std::nullopt
                            : align(described.body, *described.layout, earliest_commit_, charset_);
    described.by_names.reset();
    if (keeps_history_ && described.layout != nullptr && !described.aligned)
      described.by_names = align_by_names(described.body, *described.layout, charset_);
    described.is_resolved = true;
  }
  if (is_first) txn.relations.push_back(relation);
  const Layout* layout = described.layout;
  if (layout == nullptr ||
      (earliest_commit_ < layout->loaded_until && layout->loaded.sees(static_cast<Xid>(txn.commit.txn))))
    return nullptr;
  if (described.aligned) return &*described.aligned;
  mark_unreadable(layout->schema->number);
  return described.by_names ? &*described.by_names : nullptr;
}

bool PgoutputDecoder::is_unreadable(SchemaNumber schema) {
  return std::ranges::contains(current().ended.unreadable, schema);
}

void PgoutputDecoder::mark_unreadable(SchemaNumber schema) {
  if (!is_unreadable(schema)) current().ended.unreadable.push_back(schema);
}

void PgoutputDecoder::row_change(char type, WireReader& wire) {
  const TxnId txn = current().ended.commit.txn;
  const Layout* layout = readable_layout(wire.number<Oid>());
  if (layout == nullptr) return;

  Change change{.op = type == 'I' ? Op::insert : Op::update, .schema = layout->schema->number};
  char part = wire.tag();
  const bool has_whole_before = part == 'O';
  if (type != 'I' && (part == 'K' || part == 'O')) {
    change.before = tuples_.old_row(wire, *layout, describer_ != nullptr && part == 'K');
    if (type == 'U') part = wire.tag();
  } else if (type == 'D' || (type == 'U' && layout->schema->key.empty() && !is_unreadable(change.schema))) {
    throw malformed("a change that does not say which row it is for");
  }
  if (type == 'D') {
    change.op = Op::remove;
  } else {
    if (part != 'N') throw malformed("a change without its new row");
    change.after = tuples_.new_row(wire, *layout, !change.before.empty());
    if (!layout->enums.empty()) check_labels(*layout, change.after);
  }
  wire.require_end();
  const bool is_enough = describer_ != nullptr || tuples_.is_enough(change, *layout->schema);
  if (is_enough && layout->formulas.empty()) {
    sink_.change(txn, change);
  } else if (!is_enough || !completer_->complete(txn, change, *layout, has_whole_before)) {
    mark_unreadable(change.schema);
    if (keeps_history_) sink_.change(txn, change);
  }
  tuples_.trim();
}

// If the next reading shows a new label, the transaction is read again.
void PgoutputDecoder::check_labels(const Layout& layout, Row row) {
  EndedTransaction& txn = current().ended;
  split_row(row, cells_);
  if (has_present_labels(cells_, layout.enums, static_cast<Xid>(txn.commit.txn))) return;
  txn.may_follow_ddl = true;
  mark_unreadable(layout.schema->number);
}

void PgoutputDecoder::truncate(WireReader& wire) {
  const TxnId txn = current().ended.commit.txn;
  const auto relations = wire.number<std::uint32_t>();
  wire.tag();  // CASCADE and RESTART IDENTITY. The list already has every table that was reached.
  std::map<SchemaNumber, std::set<Oid>> emptied;
  for (std::uint32_t at = 0; at < relations; ++at) {
    const auto relation = wire.number<Oid>();
    if (const Layout* layout = readable_layout(relation)) emptied[layout->schema->number].insert(relation);
  }
  for (const auto& [schema, leaves] : emptied) {
    const Paths& paths = *readable_layout(*leaves.begin())->paths;
    if (leaves.size() == paths.size()) {
      sink_.change(txn, {.op = Op::truncate, .schema = schema});
    } else if (describer_ != nullptr) {
      for (const Oid leaf : leaves)
        sink_.change(txn, {.op = Op::truncate, .schema = describer_->partition(leaf)});
    } else if (const std::optional<Bounds> bounds = bounds_of(paths, leaves)) {
      sink_.change(txn, {.op = Op::erase, .schema = schema, .after = bounds->text()});
    } else {
      mark_unreadable(schema);
    }
  }
}

EndedTransaction PgoutputDecoder::end(Open open, WireReader& wire) {
  EndedTransaction& ended = open.ended;
  last_ended_ = ended.commit.txn;
  wire.tag();  // Unused flags.
  ended.commit_lsn = wire.number<Lsn>();
  ended.commit.position = position_of(wire.number<Lsn>());
  ended.commit.time_us = wire.time_us();
  ended.subtransactions =
      open.savepoints | std::views::transform(&Savepoint::xid) | std::ranges::to<std::vector>();
  ended.is_marker = open.has_marker && ended.relations.empty();
  ended.is_empty = !open.has_marker && ended.unreadable.empty() && sink_.mark(ended.commit.txn) == 0;
  return std::move(ended);
}

}  // namespace tc::pgsource
