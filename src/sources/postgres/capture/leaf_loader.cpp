#include "sources/postgres/capture/leaf_loader.h"

#include "sources/postgres/decode/lsn.h"

namespace tc::pgsource {
namespace {

/// It shows in the status, and `run --once` ends, after this many: some 20 seconds.
constexpr int kFailuresToReport = 7;

}  // namespace

void LeafLoader::tend(Lsn position) {
  if (parts_.catalog.has_new_leaves() && asked_ <= position && Clock::now() >= next_try_)
    asked_ = parts_.control.write_marker();
}

std::vector<CatalogUpdate> LeafLoader::load(const Commit& marker, LogSink& sink) {
  if (!parts_.catalog.has_new_leaves() || Clock::now() < next_try_) return {};
  std::vector<LeafLoad> loads = parts_.catalog.new_leaves(lsn_of(marker.position));
  if (loads.empty()) return {};
  bool has_failed = false;
  for (LeafLoad& one : loads) {
    const LogSink::Mark before = sink.mark(marker.txn);
    try {
      load(marker, sink, one);
    } catch (const Error& error) {
      sink.rollback_to(marker.txn, before);
      has_failed = true;
      if (failures_ + 1 >= kFailuresToReport) one.hindrance = {.cause = error.what(), .fix = error.fix()};
    }
  }
  failures_ = has_failed ? failures_ + 1 : 0;
  if (has_failed) next_try_ = Clock::now() + backoff(failures_, 250ms, 10s);

  std::vector<CatalogUpdate> updates = parts_.catalog.note_loads(loads);
  if (updates.empty()) sink.rollback_to(marker.txn, 0);
  return updates;
}

void LeafLoader::load(const Commit& marker, LogSink& sink, LeafLoad& load) {
  for (const Leaf& leaf : load.table->leaves) {
    if (leaf.obstacle) throw Error(ErrorKind::transient, leaf.obstacle->cause, leaf.obstacle->fix);
  }
  const std::unique_ptr<TableSnapshot> snapshot = snapshots_.take(load.table, Writers::brief_wait, stop_);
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
