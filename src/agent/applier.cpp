#include "agent/applier.h"

#include <algorithm>
#include <utility>

#include "io/clock.h"
#include "io/crash_point.h"

namespace tc {
namespace {

/// How long a copy that is due to start may have to wait while the log is idle.
constexpr Duration kIdleWake = 250ms;
/// Each run has a price in the target, so a chunk that touches thousands of tables is larger.
constexpr std::size_t kLeastRunBytes = 4 * kKiB;
constexpr std::size_t kLargestChunkBytes = 3 * kChunkBytes;

}  // namespace

Applier::Applier(RunContext& context, TableSet& tables, Checkpoint start, Requests requests)
    : context_(context),
      tables_(tables),
      requests_(std::move(requests)),
      applied_(start),
      checkpoint_(std::move(start)),
      current_{.position = checkpoint_.position} {}

void Applier::run(std::optional<Position> goal) {
  const auto reached = [&] { return goal && current_.position >= *goal; };
  std::size_t due_for = 0;
  while (batch_.is_open || !reached() || !tables_.is_settled()) {
    std::optional<Parcel> parcel = context_.queue.pop(std::min(batch_.deadline, Clock::now() + kIdleWake));
    if (parcel) consume(*parcel);
    tables_.pass(current_.position);
    commit_if_full();
    const bool caught_up = parcel && parcel->caught_up && context_.queue.empty();
    tables_.take_requests(requests_());
    // The parcels that are waiting can make more copies due, which then share a commit.
    due_for = reached() || tables_.has_due_copy(current_.position) ? due_for + 1 : 0;
    const bool may_wait =
        !context_.queue.empty() && tables_.is_copying() && due_for <= 2 * context_.settings.snapshot_workers;
    const bool is_awaited = (due_for > 0 && !may_wait) || tables_.has_changed();
    if (batch_.is_open && (is_awaited || (caught_up && context_.settings.batch.closes_when_caught_up)))
      commit(BatchEnd::caught_up);
    is_caught_up_ = caught_up || (is_caught_up_ && !parcel);
    if (batch_.is_open) continue;
    due_for = 0;
    between_batches();
    if (is_caught_up_) context_.monitor.update([](Status& status) { status.behind_since_us.reset(); });
  }
}

void Applier::consume(Parcel& parcel) {
  parcel.drain([&](std::string_view records) { consume_records(records); });
  if (!parcel.tables) return;
  // What came before the reading is of the schemas before it.
  write_runs();
  if (tables_.would_alter(*parcel.tables)) {
    commit(BatchEnd::caught_up);
    // It can wait long for a lock, and all changes wait with it.
    context_.monitor.update(
        [](Status& status) { status.behind_since_us = status.behind_since_us.value_or(now_ms() * 1000); });
  }
  tables_.adopt(std::move(*parcel.tables), current_.position, [this] { commit(BatchEnd::caught_up); });
}

void Applier::consume_records(std::string_view records) {
  for_each_record(records, [&](const Change& change, std::string_view record) {
    if (change.op == Op::transaction) {
      begin_transaction(change);
    } else {
      route(change, record);
    }
  });
}

void Applier::begin_transaction(const Change& header) {
  commit_if_full();
  tables_.alter_overtaken(header.commit().position, [this] { commit(BatchEnd::caught_up); });
  current_ = header.commit();
  cursor_ = header.after;
  if (!batch_.is_open) {
    batch_ = {.is_open = true, .deadline = Clock::now() + context_.settings.batch.flush_interval};
    context_.monitor.update([&](Status& status) {
      status.behind_since_us =
          std::min(current_.time_us, now_ms() * 1000);  // the source's clock may be ahead
      status.stalled_since_us.reset();
    });
  }
  is_counted_ = false;
}

void Applier::route(const Change& change, std::string_view record) {
  Table* table = tables_.find(change.schema);
  if (table == nullptr) return;
  if (table->record.state != TableState::streaming) return tables_.keep(*table, current_, record);
  if (current_.position <= table->record.copied_at) return;
  if (change.op == Op::unreadable) {
    return tables_.transition(
        *table, copy_again(table->record.name, "it changed in a way that the log does not tell"));
  }

  if (table->run.records().empty()) {
    unwritten_.push_back(table);
    batch_.tables.insert(table);
  }
  table->run.add(current_, record);
  ++batch_.changes;
  if (!std::exchange(is_counted_, true)) ++batch_.transactions;
  unwritten_bytes_ += record.size();
  if (unwritten_bytes_ >= std::clamp(unwritten_.size() * kLeastRunBytes, kChunkBytes, kLargestChunkBytes))
    write_runs();
}

void Applier::commit_if_full() {
  if (!batch_.is_open) return;
  if (batch_.changes >= context_.settings.batch.max_rows ||
      batch_.tables.size() >= context_.writer.most_tables_in_batch()) {
    commit(BatchEnd::max_rows);
  } else if (Clock::now() >= batch_.deadline) {
    commit(BatchEnd::flush_interval);
  } else {
    return;
  }
  between_batches();
}

void Applier::write_runs() {
  if (unwritten_.empty()) return;
  std::vector<TableRun> runs;
  runs.reserve(unwritten_.size());
  for (const Table* table : unwritten_)
    runs.push_back({.schema = table->schema, .records = table->run.records()});
  context_.writer.write(runs);
  for (Table* table : unwritten_) table->run.clear();
  unwritten_.clear();
  unwritten_bytes_ = 0;
}

void Applier::commit(BatchEnd end) {
  write_runs();
  const Batch batch = std::exchange(batch_, {});
  if (batch.is_open) {
    applied_ = {.position = current_.position, .resume = context_.capture.resume_state(current_, cursor_)};
  }
  if (!tables_.holds_log()) checkpoint_ = applied_;
  if (batch.changes > 0) crash_point(Step::batch_written);
  context_.writer.commit(checkpoint_, tables_.take_changed());
  if (batch.changes > 0) crash_point(Step::batch_committed);
  context_.capture.acknowledge(checkpoint_.position, applied_.position);
  context_.monitor.update([&](Status& status) {
    status.position = context_.source.describe(checkpoint_.position);
    status.counters.changes += batch.changes;
    status.counters.transactions += batch.transactions;
    status.counters.spilled_bytes = context_.budget.spilled_bytes;
    if (batch.changes > 0) ++status.counters.batches.at(std::to_underlying(end));
  });
}

void Applier::between_batches() {
  tables_.take_requests(requests_());
  // That a table has stopped streaming is stored before a new copy can touch it.
  if (tables_.has_changed_copy()) commit(BatchEnd::caught_up);
  tables_.tend_copies(applied_.position);
  if (tables_.has_changed() || (checkpoint_.position != applied_.position && !tables_.holds_log()))
    commit(BatchEnd::caught_up);
}

}  // namespace tc
