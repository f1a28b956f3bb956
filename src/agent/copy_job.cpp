#include "agent/copy_job.h"

#include <format>
#include <utility>

#include "agent/transaction_buffer.h"
#include "connector/change_run.h"

namespace tc {
namespace {

/// The thread that applies takes over when a round finds this little, as the other tables then wait for it.
constexpr std::uint64_t kHandOverBytes = 256 * kKiB;
constexpr int kMostCatchUpRounds = 20;

}  // namespace

CopyJob::CopyJob(RunContext& context, SchemaPtr schema, Position start)
    : context_(context),
      schema_(std::move(schema)),
      start_(start),
      group_(context.stop),
      kept_(std::make_unique<Spool>(context.budget)) {
  ++context_.busy_workers;
  thread_ = std::make_unique<GroupThread>(group_, [this] {
    group_.guard([this] { work(); });
    --context_.busy_workers;
    enter(group_.token().stop_requested() ? Phase::failed : Phase::waiting);
  });
}

void CopyJob::enter(Phase phase) {
  phase_ = phase;
  context_.queue.wake();
}

void CopyJob::work() {
  std::unique_ptr<Snapshot> snapshot = context_.capture.snapshot(schema_, group_.token());
  {
    const std::scoped_lock lock(mutex_);
    snapshot_ = std::move(snapshot);
  }
  copy_ = context_.writer.begin_copy(schema_, snapshot_->parts(), start_, group_.token());
  load();
  snapshot_->release();
  copy_->finish_load();
  for (int round = 0; round < kMostCatchUpRounds && apply_kept() > kHandOverBytes; ++round) {
  }
}

void CopyJob::load() {
  const bool native = copy_->wants_native();
  std::atomic<std::size_t> next_part = 0;
  const auto load_part = [&] {
    const std::size_t part = next_part++;
    if (part >= snapshot_->parts()) return false;
    const std::unique_ptr<Loader> loader = copy_->loader();
    snapshot_->read(part, native, [&](std::string_view rows, std::size_t count) {
      loader->write(rows);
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
    --context_.busy_workers;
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
  return busy < context_.settings.snapshot_workers &&
         context_.busy_workers.compare_exchange_strong(busy, busy + 1);
}

void CopyJob::keep(const Commit& commit, std::string_view record) {
  const std::scoped_lock lock(mutex_);
  if (snapshot_ && snapshot_->holds(commit)) return;
  if (kept_->size() == 0 || commit.position != last_kept_)
    append_record(*kept_, Change::transaction(commit, {}));
  last_kept_ = commit.position;
  kept_->append({record});
}

std::uint64_t CopyJob::apply_kept() {
  auto kept = std::make_unique<Spool>(context_.budget);
  {
    const std::scoped_lock lock(mutex_);
    kept.swap(kept_);
  }
  const std::uint64_t bytes = kept->size();
  ChangeRun run;
  const auto write = [&] {
    if (phase_ == Phase::loading) enter(Phase::catching_up);
    copy_->write(run.records());
    run.clear();
  };
  Commit commit;
  kept->drain([&](std::string_view records) {
    for_each_record(records, [&](const Change& change, std::string_view record) {
      if (change.op == Op::transaction) commit = change.commit();
      if (change.op == Op::transaction || snapshot_->holds(commit)) return;
      if (change.op == Op::unreadable) {
        throw Error(ErrorKind::transient,
                    std::format("{} changed during its copy in a way that the log does not tell.",
                                schema_->name.text()),
                    "Nothing: the copy starts again.");
      }
      run.add(commit, record);
      // Several jobs can be at this at once.
      if (run.records().size() >= kChunkBytes / 4) write();
    });
  });
  if (!run.records().empty()) write();
  return bytes;
}

bool CopyJob::is_due(Position position) const {
  const Phase phase = phase_;
  return phase == Phase::failed || (phase == Phase::waiting && position >= snapshot_->whole_from());
}

void CopyJob::publish(const TableRecord& record) {
  group_.throw_if_stopped();
  apply_kept();
  copy_->publish(record);
}

}  // namespace tc
