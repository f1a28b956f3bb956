#include "agent/copy_job.h"

#include <format>
#include <utility>

#include "agent/transaction_buffer.h"
#include "connector/change_run.h"
#include "io/crash_point.h"

namespace tc {
namespace {

/// The thread that applies takes over when a round finds this little, as the other tables then wait for it.
constexpr std::uint64_t kHandOverBytes = 256 * kKiB;
constexpr int kMostCatchUpRounds = 20;
/// Several jobs can have a run at once.
constexpr std::size_t kRunBytes = kChunkBytes / 4;

}  // namespace

CopyJob::CopyJob(RunContext& context, SchemaPtr schema, Position start, OwedHistory history)
    : context_(context),
      schema_(std::move(schema)),
      weight_(context.writer.workers_per_loader(*schema_)),
      start_(start),
      owes_history_(history.changes != nullptr),
      doubted_(std::move(history.doubted)),
      group_(context.stop),
      kept_(history.changes ? std::move(history.changes) : std::make_unique<ChangeSpool>(context.budget)) {
  context_.busy_workers += weight_;
  thread_ = std::make_unique<GroupThread>(group_, [this] {
    group_.guard([this] { work(); });
    context_.busy_workers -= weight_;
    enter(group_.token().stop_requested() ? Phase::failed : Phase::waiting);
  });
}

void CopyJob::enter(Phase phase) {
  phase_ = phase;
  context_.queue.wake();
}

void CopyJob::work() {
  std::unique_ptr<Snapshot> snapshot = context_.capture.snapshot(schema_, group_.token());
  snapshot->require_followable(*schema_);
  if (schema_->stores_computed()) snapshot->add_computed(*schema_);
  {
    const std::scoped_lock lock(mutex_);
    snapshot_ = std::move(snapshot);
  }
  crash_point(Step::snapshot_taken);
  if (owes_history_) wait_for_log();
  copy_ = context_.writer.begin_copy(schema_, snapshot_->parts(),
                                     owes_history_ ? snapshot_->whole_from() : start_, group_.token());
  crash_point(Step::copy_begun);
  const std::unique_ptr<ChangeSpool> lacking = owes_history_ ? write_history() : nullptr;
  load();
  snapshot_->release();
  copy_->finish_load();
  crash_point(Step::copy_loaded);
  if (lacking) apply(*lacking);
  for (int round = 0; round < kMostCatchUpRounds && apply(*take_kept()) > kHandOverBytes; ++round) {
  }
}

void CopyJob::wait_for_log() {
  std::unique_lock lock(mutex_);
  if (!has_passed_.wait(lock, group_.token(), [&] { return passed_ >= snapshot_->whole_from(); }))
    throw Stopped();
}

std::unique_ptr<ChangeSpool> CopyJob::write_history() {
  auto lacking = std::make_unique<ChangeSpool>(context_.budget);
  const auto is_history = [&](const Commit& commit, const Change& change, std::string_view record) {
    if (!snapshot_->holds(commit)) lacking->add(commit, record);
    return snapshot_->holds(commit) && change.op != Op::unreadable;
  };
  take_kept()->drain(kRunBytes, is_history,
                     [&](std::string_view run) { copy_->write_history(run, doubted_); });
  return lacking;
}

void CopyJob::load() {
  const bool native = copy_->wants_native();
  context_.monitor.update([&](Status& status) {
    status.tables[schema_->name].copy = {.start = Clock::now(), .expected_rows = snapshot_->expected_rows()};
  });
  std::atomic<std::size_t> next_part = 0;
  const auto load_part = [&] {
    const std::size_t part = next_part++;
    if (part >= snapshot_->parts()) return false;
    const std::unique_ptr<Loader> loader = copy_->loader();
    snapshot_->read(part, native, [&](std::string_view rows, std::size_t count) {
      loader->write(rows);
      crash_point(Step::rows_loaded);
      rows_ += static_cast<std::int64_t>(count);
      context_.monitor.update([&](Status& status) {
        status.tables[schema_->name].rows_copied = rows_;
        status.counters.copied_rows += count;
      });
    });
    loader->finish();
    return true;
  };
  const auto help = [&] {
    group_.guard([&] {
      while (load_part()) {
      }
    });
    context_.busy_workers -= weight_;
  };

  std::vector<std::jthread> helpers;
  group_.guard([&] {
    do {
      // Workers that no other table needs help with this one.
      while (next_part + helpers.size() + 1 < snapshot_->parts() && take_free_worker())
        helpers.emplace_back(help);
    } while (load_part());
  });
  helpers.clear();
  group_.throw_if_stopped();
}

bool CopyJob::take_free_worker() {
  std::size_t busy = context_.busy_workers;
  return busy + weight_ <= context_.settings.snapshot_workers &&
         context_.busy_workers.compare_exchange_strong(busy, busy + weight_);
}

void CopyJob::keep(const Commit& commit, std::string_view record) {
  const std::scoped_lock lock(mutex_);
  if (owes_history_ || !snapshot_ || !snapshot_->holds(commit)) kept_->add(commit, record);
}

void CopyJob::pass(Position position) {
  const std::scoped_lock lock(mutex_);
  passed_ = position;
  has_passed_.notify_one();
}

std::unique_ptr<ChangeSpool> CopyJob::cancel() {
  thread_.reset();
  return has_used_kept_ ? nullptr : std::move(kept_);
}

std::unique_ptr<ChangeSpool> CopyJob::take_kept() {
  const std::scoped_lock lock(mutex_);
  has_used_kept_ = true;
  return std::exchange(kept_, std::make_unique<ChangeSpool>(context_.budget));
}

std::uint64_t CopyJob::apply(ChangeSpool& changes) {
  const std::uint64_t bytes = changes.size();
  std::uint64_t applied = 0;
  const auto is_lacking = [&](const Commit& commit, const Change& change, std::string_view /*record*/) {
    if (snapshot_->holds(commit)) return false;
    ++applied;
    if (change.op != Op::unreadable) return true;
    throw Error(
        ErrorKind::transient,
        std::format("{} changed during its copy in a way that the log does not tell.", schema_->name.text()),
        "Nothing: the copy starts again.");
  };
  changes.drain(kRunBytes, is_lacking, [&](std::string_view run) {
    if (phase_ == Phase::loading) enter(Phase::catching_up);
    copy_->write(run);
  });
  context_.monitor.update([&](Status& status) { status.counters.changes += applied; });
  return bytes;
}

bool CopyJob::is_due(Position position) const {
  const Phase phase = phase_;
  return phase == Phase::failed || (phase == Phase::waiting && position >= snapshot_->whole_from());
}

void CopyJob::publish(const TableRecord& record) {
  group_.throw_if_stopped();
  apply(*take_kept());
  crash_point(Step::copy_caught_up);
  copy_->publish(record);
  crash_point(Step::copy_published);
  snapshot_->published();
}

}  // namespace tc
