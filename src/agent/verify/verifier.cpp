#include "agent/verify/verifier.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <format>
#include <ranges>

#include "agent/preflight.h"
#include "agent/verify/comparison.h"
#include "agent/verify/observation.h"
#include "io/side_by_side.h"

namespace tc {
namespace {

using Result = Verdict::Result;

constexpr std::size_t kMemoryBytes = 48 * kMiB;
/// For a running instance to finish a copy or take a schema change. A lake commits once a minute.
constexpr Duration kPatience = 2min;
/// When nothing runs, only a passing failure can end.
constexpr int kRoundsAlone = 3;

/// The table cannot be compared before the pipeline has got further.
Error unsettled(std::string_view why) {
  return {ErrorKind::transient, std::string(why), "Let the pipeline catch up."};
}
constexpr std::string_view kAltered = "The target has yet to take a change to its schema or its partitions.";

const TableRecord* find_record(const PipelineState& state, const TableName& name) {
  const auto found = std::ranges::find(state.tables, name, &TableRecord::name);
  return found == state.tables.end() ? nullptr : &*found;
}

/// One try at each table, under one reading of the pipeline's state.
class Round {
 public:
  Round(Source& source, Target& target, const Settings& settings, const PipelineState& state,
        const std::set<TableName>& names, const std::stop_token& stop)
      : source_(source),
        target_(target),
        workers_(std::max<std::size_t>(settings.snapshot_workers, 2)),
        state_(state),
        budget_{.limit_bytes = kMemoryBytes, .directory = settings.spill_dir},
        observation_(source, state, names, budget_, stop),
        inspector_(target.inspect(observation_.token())) {}

  [[nodiscard]] const std::map<TableName, SourceTable>& tables() const { return observation_.tables(); }

  /// Throws `transient` if another try may do better.
  Verdict judge(const TableName& name) try {
    const TableRecord* record = find_record(state_, name);
    const auto table = tables().find(name);
    if (record != nullptr && record->state == TableState::blocked)
      return {.table = name, .reason = "It is blocked. " + record->reason};
    if (table == tables().end())
      return {.table = name, .reason = "It is gone from the source, or not chosen."};
    if (table->second.problem) throw unsettled(absl::StripAsciiWhitespace(table->second.problem->cause));
    if (record == nullptr || record->state != TableState::streaming)
      throw unsettled("It is yet to be copied.");
    const SourceTable& now = table->second;
    if (!now.discontinuity.empty() || !now.departed.empty() || now.whole_from == SourceTable::kNotYet ||
        now.schema->definition() != record->definition || observation_.has_changed(name))
      throw unsettled(kAltered);

    Verdict verdict{.table = name};
    try {
      compare(now.schema, verdict);
    } catch (const TableError& error) {
      verdict = {.table = name, .reason = error.what()};
    }
    const bool is_equal = verdict.reason.empty() && std::ranges::none_of(verdict.wrong, &WrongRows::count);
    verdict.result = is_equal ? Result::equal : Result::differs;
    if (!is_equal) require_no_change(*record);
    return verdict;
  } catch (const Stopped&) {
    observation_.check();
    throw;
  }

 private:
  void compare(const SchemaPtr& schema, Verdict& verdict) {
    const std::unique_ptr<TableView> view = inspector_->view(schema);
    if (view->position() < observation_.capture().start().position)
      throw Gap("The source's log has been released beyond the target's checkpoint.");
    const std::unique_ptr<Snapshot> snapshot = observation_.capture().snapshot(schema, observation_.token());
    if (schema->stores_computed()) snapshot->add_computed(*schema);
    observation_.wait_for(snapshot->whole_from());

    Comparison comparison(*schema, budget_);
    const auto lay_over = [&](const Commit& commit, const Change& change, std::string_view record) {
      if (commit.position <= view->position() || !snapshot->holds(commit)) return;
      if (change.op == Op::unreadable || change.op == Op::erase) throw unsettled(kAltered);
      comparison.add_pending(commit, change, record);
      ++verdict.pending_changes;
    };
    observation_.take_changes(schema->name)->drain(lay_over);

    const std::size_t target_parts = comparison.needs_target() ? view->parts() : 0;
    std::atomic<std::uint64_t> rows = 0;
    side_by_side(target_parts + snapshot->parts(), workers_, [&](std::size_t part) {
      if (part < target_parts) {
        return view->read(part, [&](std::string_view run, std::size_t /*count*/) {
          observation_.check();
          comparison.add_target(run);
        });
      }
      snapshot->read(part - target_parts, /*native=*/false, [&](std::string_view run, std::size_t count) {
        comparison.add_source(run);
        rows += count;
      });
    });
    snapshot->release();
    comparison.finish(std::min<std::size_t>(workers_, 4), verdict);
    verdict.rows = rows;
    verdict.position = source_.describe(snapshot->whole_from());
    verdict.reason =
        verdict.computes_otherwise
            ? "The target has computed other values for a generated column than the source holds."
            : view->flaw();
  }

  /// DDL or a new copy since the round began would explain any difference.
  void require_no_change(const TableRecord& record) {
    observation_.wait_for(observation_.capture().head());
    const PipelineState state = target_.load(observation_.token()).value_or(PipelineState());
    const TableRecord* now = find_record(state, record.name);
    if (observation_.has_changed(record.name) || now == nullptr || now->state != TableState::streaming ||
        now->copies != record.copies || now->definition != record.definition)
      throw unsettled("It was altered or copied while it was being compared.");
  }

  Source& source_;
  Target& target_;
  std::size_t workers_;
  const PipelineState& state_;
  SpoolBudget budget_;
  Observation observation_;
  std::unique_ptr<Inspector> inspector_;
};

class Verifier {
 public:
  Verifier(Source& source, Target& target, const Settings& settings, const TableFilter& wanted,
           const std::function<void(const Verdict&)>& on_verdict)
      : source_(source), target_(target), settings_(settings), wanted_(wanted), on_verdict_(on_verdict) {}

  std::vector<Verdict> run(const std::stop_token& stop) {
    Interval patience(kPatience);
    for (int round = 1;; ++round) {
      const PipelineState state = load_state(stop);
      const std::size_t before = settled_.size();
      try_all(state, stop);
      if (settled_.size() > before) patience.restart();
      if (open_.empty() || (state.is_owned ? patience.due() : round >= kRoundsAlone)) break;
      sleep_for(backoff(state.is_owned ? round : 1, 50ms, 5s), stop);
    }
    for (const Verdict& verdict : std::exchange(open_, {}) | std::views::values) settle(verdict);
    return settled_ | std::views::values | std::ranges::to<std::vector>();
  }

 private:
  PipelineState load_state(const std::stop_token& stop) {
    std::optional<PipelineState> state = target_.load(stop);
    if (state && !state->checkpoint.resume.empty()) return std::move(*state);
    throw not_started(settings_);
  }

  void try_all(const PipelineState& state, const std::stop_token& stop) {
    std::set<TableName> names;
    const auto want = [&](const TableName& name) {
      if (wanted_.includes(name) && !settled_.contains(name)) names.insert(name);
    };
    for (const TableRecord& record : state.tables) {
      if (record.state != TableState::dropped || wanted_.names(record.name)) want(record.name);
    }
    Round round(source_, target_, settings_, state, names, stop);
    // One that is gone needs no copy, whether the pipeline knows it yet or not.
    std::erase_if(
        names, [&](const TableName& name) { return !round.tables().contains(name) && !wanted_.names(name); });
    for (const TableName& name : round.tables() | std::views::keys) want(name);

    const std::map<TableName, Verdict> earlier = std::exchange(open_, {});
    for (const TableName& name : names) {
      try {
        Verdict verdict = round.judge(name);
        // Maintenance can remove a file that is being read, so damage must be seen twice.
        const bool is_doubtful =
            verdict.result == Result::differs && !verdict.position && !earlier.contains(name);
        if (is_doubtful) {
          open_[name] = std::move(verdict);
        } else {
          settle(verdict);
        }
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::transient) throw;
        open_[name] = {.table = name, .reason = std::format("{} {}", error.what(), error.fix())};
      }
    }
  }

  void settle(const Verdict& verdict) { on_verdict_(settled_[verdict.table] = verdict); }

  Source& source_;
  Target& target_;
  const Settings& settings_;
  const TableFilter& wanted_;
  const std::function<void(const Verdict&)>& on_verdict_;
  std::map<TableName, Verdict> settled_;
  /// The last word on each table that may be tried again.
  std::map<TableName, Verdict> open_;
};

}  // namespace

std::vector<Verdict> verify(Source& source, Target& target, const Settings& settings,
                            const TableFilter& wanted, const std::function<void(const Verdict&)>& on_verdict,
                            const std::stop_token& stop) {
  return Verifier(source, target, settings, wanted, on_verdict).run(stop);
}

}  // namespace tc
