#include "sources/postgres/capture/leaf_loader.h"

#include <algorithm>
#include <format>

#include "sources/postgres/decode/lsn.h"

namespace tc::pgsource {
namespace {

/// It shows in the status, and `run --once` ends, after this many: some 20 seconds.
constexpr int kFailuresToReport = 10;
/// Every table waits meanwhile.
constexpr Duration kWaitForWriters = 100ms;

}  // namespace

void LeafLoader::pass(Xid xid) {
  if (!parts_.catalog.has_new_leaves()) {
    passed_.clear();
    writers_.clear();
    return;
  }
  // The catalog is read every few seconds, and sees ever more.
  if (passed_.size() == passed_.capacity())
    std::erase_if(passed_, [&](Xid one) { return parts_.catalog.sees(one); });
  passed_.push_back(xid);
}

void LeafLoader::tend(Lsn position) {
  if (parts_.catalog.has_new_leaves() && asked_ <= position && Clock::now() >= next_try_)
    asked_ = parts_.control.write_marker();
}

std::vector<CatalogUpdate> LeafLoader::load(const Commit& marker, LogSink& sink) {
  if (!parts_.catalog.has_new_leaves() || Clock::now() < next_try_) return {};
  std::vector<LeafLoad> loads = parts_.catalog.new_leaves(lsn_of(marker.position));
  if (loads.empty()) return {};
  const auto has_obstacle = [](const Leaf& leaf) { return leaf.obstacle.has_value(); };
  bool has_failed = false;
  for (LeafLoad& one : loads) {
    const LogSink::Mark before = sink.mark(marker.txn);
    try {
      load(marker, sink, one);
    } catch (const Error& error) {
      sink.rollback_to(marker.txn, before);
      has_failed = true;
      if (failures_ + 1 >= kFailuresToReport || std::ranges::any_of(one.table->leaves, has_obstacle))
        one.hindrance = Finding::of(error);
    }
  }
  failures_ = has_failed ? failures_ + 1 : 0;
  if (has_failed) next_try_ = Clock::now() + backoff(failures_, 250ms, 4s);

  std::vector<CatalogUpdate> updates = parts_.catalog.note_loads(loads);
  if (updates.empty()) sink.rollback_to(marker.txn, 0);
  return updates;
}

void LeafLoader::load(const Commit& marker, LogSink& sink, LeafLoad& load) {
  std::string memberships;
  for (const Leaf& leaf : load.table->leaves) {
    if (leaf.obstacle) throw Error(ErrorKind::transient, leaf.obstacle->cause, leaf.obstacle->full_fix());
    memberships += std::format("{} {}", leaf.relation.oid, leaf.membership);
  }
  Writers& writers = writers_.try_emplace(memberships, Writers{.patience = kWaitForWriters}).first->second;
  const std::unique_ptr<TableSnapshot> snapshot = snapshots_.take(load.schema, load.table, writers, stop_);
  const Visibility visibility(snapshot->transactions());
  if (!std::ranges::all_of(passed_, [&](Xid xid) { return visibility.sees(xid); })) {
    throw Error(
        ErrorKind::transient,
        std::format("A new partition of {} waits for a commit to become visible.", load.schema->name.text()),
        "See to the source's synchronous standbys.");
  }
  std::vector<Cell> cells;
  for (std::size_t part = 0; part < snapshot->parts(); ++part) {
    snapshot->read(part, /*native=*/false, [&](std::string_view rows, std::size_t count) {
      load.rows += count;
      while (!rows.empty()) {
        const Row row = split_row(rows, cells);
        sink.change(marker.txn, {.op = Op::insert, .schema = load.schema->number, .after = row});
        rows.remove_prefix(row.size());
      }
    });
  }
  snapshot->release();
  load.arrival = {.at = lsn_of(marker.position),
                  .snapshot = snapshot->transactions(),
                  .until = lsn_of(snapshot->whole_from())};
}

}  // namespace tc::pgsource
