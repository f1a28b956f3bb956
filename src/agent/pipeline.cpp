#include "agent/pipeline.h"

#include <algorithm>
#include <format>

#include "agent/applier.h"
#include "agent/preflight.h"
#include "agent/transaction_buffer.h"
#include "connector/reduce.h"
#include "io/crash_point.h"
#include "io/log.h"

namespace tc {
namespace {

constexpr std::uint64_t kQueueBytes = 24 * kMiB;
/// `--once` gives up after failing for this long.
constexpr Duration kPatienceOnce = 30s;
/// A killed owner's lock is gone within this time.
constexpr Duration kGraceForDeadOwner = 1s;

constexpr Duration kRenewal = 500ms;

/// With no table's rows to keep, a gap does no harm, and the log that lies behind is of no use.
bool starts_anew(const PipelineState& state) {
  return std::ranges::all_of(state.tables, [](const TableRecord& record) {
    return record.copies == 0 || record.resyncs_requested > record.resyncs_served;
  });
}

/// A source gives a commit every few seconds while its log is this far ahead, unless it is stuck.
constexpr std::int64_t kStalledBytes = kMiB;

void show_gauges(const LogGauges& gauges, Status& status) {
  if (status.behind_since_us || gauges.lag_bytes < kStalledBytes) {
    status.stalled_since_us.reset();
  } else if (!status.stalled_since_us) {
    status.stalled_since_us = now_ms() * 1000;
  }
  status.log = gauges;
}

/// Passes resync requests from the lease's thread to the one that applies.
class Inbox {
 public:
  void put(std::vector<TableRecord> requests) {
    const std::scoped_lock lock(mutex_);
    requests_ = std::move(requests);
  }
  std::vector<TableRecord> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<TableRecord> requests_;
};

void stop_unless_copy_mends(const TableError& error, const Settings& settings) {
  if (dynamic_cast<const OlderThanLogs*>(&error) != nullptr)
    throw Error(error.kind(), error.what(), error.fix());
  if (!settings.keeps_history || dynamic_cast<const NeedsCopy*>(&error) != nullptr) return;
  throw Error(ErrorKind::needs_operator, error.what(),
              std::format("{} To go on from a new copy, run `twincommit resync {}`.", error.fix(),
                          error.table().text()));
}

}  // namespace

Pipeline::Pipeline(Source& source, Target& target, const Settings& settings, Monitor& monitor)
    : source_(source),
      target_(target),
      settings_(settings),
      monitor_(monitor),
      budget_{.limit_bytes = settings.batch.max_txn_memory_bytes, .directory = settings.spill_dir} {}

void Pipeline::run(const std::stop_token& stop) { run_with_retries(/*once=*/false, nullptr, stop); }

std::vector<TableRecord> Pipeline::run_once(const std::stop_token& stop) {
  return run_with_retries(/*once=*/true, nullptr, stop);
}

std::vector<TableRecord> Pipeline::run_with_retries(bool once, const GiveUp& give_up,
                                                    const std::stop_token& stop) {
  int failures = 0;
  Clock::time_point first_failure;
  std::optional<std::string> failed_at;
  try {
    while (true) {
      try {
        return run_connected(once, give_up, stop);
      } catch (const Gap& gap) {
        if (!try_to_pass(gap)) throw;
      } catch (const TableError& error) {
        stop_unless_copy_mends(error, settings_);
        setbacks_[error.table()].apply_error = error;
      } catch (const Error& error) {
        const std::optional<std::string> position = monitor_.status().position;
        if (std::exchange(failed_at, position) != position) failures = 0;
        if (failures++ == 0) first_failure = Clock::now();
        if (error.kind() != ErrorKind::transient) throw;
        if (once && (!has_run_ || Clock::now() - first_failure > kPatienceOnce)) throw;
        show_failure(error);
        sleep_for(backoff(failures, 100ms, 5s), stop);
      }
    }
  } catch (...) {
    if (is_unborn_) undo_start();
    throw;
  }
}

bool Pipeline::try_to_pass(const Gap& gap) {
  if (!std::exchange(spares_log_, false)) return false;
  if (Finding::of(gap).is_other_source && !takes_any_source_) return false;
  has_found_gap_ = true;
  log::warning(std::format("{} The {} goes on from the new copies.", gap.what(),
                           settings_.keeps_history ? "history" : "pipeline"));
  return true;
}

std::vector<TableRecord> Pipeline::run_connected(bool once, const GiveUp& give_up,
                                                 const std::stop_token& stop) {
  FaultGroup group(stop);
  has_target_ = false;
  const std::unique_ptr<Writer> writer = wait_for_ownership(give_up, group.token());
  if (!writer) return {};
  has_target_ = true;
  crash_point(Step::ownership_taken);
  Inbox inbox;
  const GroupThread lease(group, every(kRenewal, group, [&] { inbox.put(writer->renew()); }));

  std::unique_ptr<Capture> capture;
  PipelineState state;
  group.guard([&] {
    if (writer->is_new()) admit_new_pipeline(group.token());
    state = writer->open();
    crash_point(Step::state_opened);
    require_no_mistyped_table(source_, settings_.tables, state, group.token());
    spares_log_ = starts_anew(state) && (settings_.keeps_history || !takes_any_source_) && !has_found_gap_ &&
                  std::ranges::any_of(state.tables, [](const auto& record) { return record.copies > 0; });
    if (starts_anew(state) && !spares_log_) {
      source_.require_new_start(state.checkpoint);
      writer->forget_positions();
      state.checkpoint = {};
    }
    capture = source_.open(state, group.token());
    writer->meet({.database_identity = capture->database_identity(), .tables = settings_.tables});
  });
  group.throw_if_stopped();

  ParcelQueue queue(kQueueBytes, group.token());
  TransactionBuffer buffer(budget_, queue);
  RunContext context{.settings = settings_,
                     .once = once,
                     .source = source_,
                     .capture = *capture,
                     .writer = *writer,
                     .budget = budget_,
                     .queue = queue,
                     .monitor = monitor_,
                     .stop = group.token()};
  TableSet tables(context, std::move(state.tables), setbacks_);
  Applier applier(context, tables, capture->start(), [&] { return inbox.take(); });
  std::optional<Position> goal;
  group.guard([&] {
    // A new start, or a source that has failed over, is stored before any table is written on the strength of
    // it.
    if (capture->start().resume != state.checkpoint.resume) applier.commit(BatchEnd::caught_up);
    if (once) goal = capture->head();
  });
  group.throw_if_stopped();
  is_unborn_ = false;
  has_run_ = true;
  has_found_gap_ = false;
  monitor_.update([&](Status& status) {
    status.state = RunState::running;
    status.position = source_.describe(capture->start().position);
    status.error.reset();
  });
  log::info(std::format("The pipeline {} is running.", settings_.pipeline));

  const GroupThread reader(group, [&] { capture->follow(buffer); });
  const GroupThread keeper(group, [&] {
    while (true) {
      const LogGauges gauges = capture->tend();
      monitor_.update([&](Status& status) {
        show_gauges(gauges, status);
        status.counters.spilled_bytes = budget_.spilled_bytes;
        status.counters.rescued_values += writer->take_rescued_count();
      });
      sleep_for(250ms, group.token());
    }
  });
  std::optional<GroupThread> janitor;
  if (!once) janitor.emplace(group, every(100ms, group, [&] { writer->maintain(/*is_last=*/false); }));
  group.guard([&] {
    applier.run(goal);
    capture->finish();
    writer->maintain(/*is_last=*/true);
  });
  group.throw_if_stopped();
  return tables.left_behind();
}

void Pipeline::show_failure(const Error& error) {
  log::warning(std::format("{} Trying again.", error.what()), {.fix = error.fix()});
  LogGauges gauges;
  try {
    // While the target is down, the log piles up.
    if (!has_target_) gauges.retained_bytes = source_.gauges({}).retained_bytes;
  } catch (const Error&) {
    gauges = {};
  }
  monitor_.update([&](Status& status) {
    status.state = RunState::reconnecting;
    status.error = Finding::of(error);
    status.log = gauges;
    status.stalled_since_us.reset();
    ++status.counters.reconnects;
  });
}

std::unique_ptr<Writer> Pipeline::wait_for_ownership(const GiveUp& give_up, const std::stop_token& stop) {
  const auto start = Clock::now();
  bool is_standby = false;
  for (int tries = 1;; ++tries) {
    if (std::unique_ptr<Writer> writer = target_.acquire(stop)) return writer;
    if (give_up && give_up()) return nullptr;
    if (!is_standby && Clock::now() - start > kGraceForDeadOwner) {
      is_standby = true;
      log::info(give_up ? "Waiting for the instance that runs the pipeline."
                        : "Another instance runs the pipeline. Standing by.");
      monitor_.update([](Status& status) {
        status = {.pipeline = status.pipeline,
                  .place = status.place,
                  .state = RunState::standby,
                  .start = status.start,
                  .commit_interval = status.commit_interval,
                  .counters = status.counters};
      });
    }
    sleep_for(backoff(tries, 5ms, 250ms), stop);
  }
}

void Pipeline::admit_new_pipeline(const std::stop_token& stop) {
  const Preflight checked = preflight(
      source_, target_, settings_, takes_any_source_ ? std::optional(PipelineState()) : std::nullopt, stop);
  for (const Findings* side : {&checked.source, &checked.target}) {
    for (const Finding& finding : *side) {
      (finding.is_warning ? log::warning : log::error)(finding.cause, {.fix = finding.full_fix()});
    }
  }
  if (!checked.passed()) {
    throw Error(ErrorKind::needs_operator, "The pipeline was not started, and nothing was created.",
                "Mend the errors above. `twincommit check --fix` runs the statements that they give.");
  }
  if (takes_any_source_) source_.drop(std::nullopt);
  is_unborn_ = true;
}

void Pipeline::undo_start() noexcept {
  try {
    // A standby may have taken over, and got further.
    const auto is_unborn = [&] {
      const std::optional<PipelineState> state = target_.load({});
      return state && state->checkpoint.resume.empty();
    };
    if (!is_unborn()) return;
    const std::unique_ptr<Writer> writer = acquire_if_stopped();
    if (is_unborn()) remove(*writer, Checkpoint());
  } catch (const std::exception& error) {
    log::warning(std::format("What the failed start created could not be removed. {}", error.what()),
                 {.fix = "Run again, or run `twincommit drop --yes`."});
  }
}

std::vector<TableRecord> Pipeline::resync(std::span<const TableName> tables, const std::stop_token& stop) {
  const auto named_records = [&] {
    std::vector<TableRecord> records = target_.load(stop).value_or(PipelineState()).tables;
    std::erase_if(records, [&](const auto& record) {
      return !tables.empty() && !std::ranges::contains(tables, record.name);
    });
    return records;
  };
  const auto is_served = [](const TableRecord& record) {
    return record.resyncs_served >= record.resyncs_requested;
  };

  takes_any_source_ = tables.empty();
  if (const std::optional<PipelineState> state = target_.load(stop)) {
    source_.require_new_start(state->checkpoint);
    // An instance that runs would copy from its own.
    if (takes_any_source_ && state->is_owned && is_other_source(source_, *state, stop))
      std::ignore = acquire_if_stopped(" on another source than this one");
  }
  const auto names =
      named_records() | std::views::transform(&TableRecord::name) | std::ranges::to<std::vector>();
  if (!names.empty()) target_.request_resync(names);
  crash_point(Step::resync_requested);
  run_with_retries(/*once=*/true, [&] { return std::ranges::all_of(named_records(), is_served); }, stop);

  std::vector<TableRecord> failed = named_records();
  std::erase_if(failed, [&](const TableRecord& record) {
    return record.state != TableState::blocked && (tables.empty() || record.state != TableState::dropped);
  });
  return failed;
}

std::optional<Findings> Pipeline::maintain(const std::stop_token& stop) {
  if (!target_.load(stop)) throw not_started(settings_);
  const std::string ticket = target_.request_maintenance();
  if (ticket.empty()) return std::nullopt;
  std::optional<Findings> outcome;
  const auto is_done = [&] { return (outcome = target_.maintenance_outcome(ticket)).has_value(); };
  FaultGroup group(stop);
  const std::unique_ptr<Writer> writer = wait_for_ownership(is_done, group.token());
  if (!writer) return outcome;
  const GroupThread lease(group, every(kRenewal, group, [&] { writer->renew(); }));
  group.guard([&] {
    std::ignore = writer->open();
    writer->maintain(/*is_last=*/true);
  });
  group.throw_if_stopped();
  return target_.maintenance_outcome(ticket).value_or(Findings());
}

std::optional<Finding> Pipeline::drop(bool force) {
  const std::unique_ptr<Writer> writer = acquire_if_stopped();
  return remove(*writer, target_.load({}).transform([&](const PipelineState& state) {
    return force ? Checkpoint() : state.checkpoint;
  }));
}

std::unique_ptr<Writer> Pipeline::acquire_if_stopped(std::string_view how) {
  Interval patience(kGraceForDeadOwner);
  if (auto writer = wait_for_ownership([&] { return patience.due(); }, {})) return writer;
  throw Error(ErrorKind::needs_operator,
              std::format("The pipeline {} is running{}.", settings_.pipeline, how),
              "Stop it and its standbys first.");
}

std::optional<Finding> Pipeline::remove(Writer& writer, const std::optional<Checkpoint>& stored) {
  // The source first: with the state still there, a drop that was cut short can be run again.
  std::optional<Finding> kept = source_.drop(stored);
  crash_point(Step::source_dropped);
  writer.drop();
  return kept;
}

}  // namespace tc
