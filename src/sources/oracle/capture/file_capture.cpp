#include "sources/oracle/capture/file_capture.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "io/log.h"
#include "sources/oracle/capture/empty_copies.h"
#include "sources/oracle/capture/follower.h"
#include "sources/oracle/capture/report.h"
#include "sources/oracle/decode/position.h"
#include "sources/oracle/dictionary/dictionary_file.h"
#include "sources/oracle/log/file_finder.h"

namespace tc::oracle {
namespace {

/// Files can arrive slowly, and out of order.
constexpr Duration kArrivalPatience = 30s;

/// The dictionary and the logs as of a checkpoint, or of the first log if it is empty.
struct FileStart {
  FileStart(const Options& options, const Checkpoint& stored, std::span<const TableRecord> tables = {})
      : catalog(read_dictionary(options.dictionary), options.tables, /*needs_logging=*/false),
        resume(stored.resume.empty() ? Resume{.database_id = facts().database_id,
                                              .resetlogs_id = facts().resetlogs_id,
                                              .container_id = facts().container_id}
                                     : Resume::parse(stored.resume, /*is_of_files=*/true, facts())),
        finder(options.files, {.database_id = resume.database_id, .resetlogs_id = resume.resetlogs_id}),
        rules{.start = stored.resume.empty() ? position_after(0) : stored.position,
              .unread = resume.unread,
              .whole_after = catalog.dictionary().scn,
              .awaits_dictionary = options.has_column_rules} {
    std::ignore = finder.survey();
    FileMemory memory = resume.files.value_or(FileMemory());
    rules.is_first_start = rules.start == position_after(0);
    // From the dictionary on, every segment of a chosen table is known.
    if (rules.is_first_start || scn_of(rules.start) > memory.dictionary_scn) memory.unknown_loads.emplace();
    rules.unknown_loads = memory.unknown_loads;
    if (stored.resume.empty()) {
      resume.database_id = finder.rules().database_id;
      resume.resetlogs_id = finder.rules().resetlogs_id;
      resume.places = finder.first_places();
      memory.origin = std::ranges::max(resume.places | std::views::transform(&Place::log_scn));
      // A row would be left as an early commit had it, if another thread then changed it in a log that is not
      // here.
      for (const Place& place : resume.places) {
        if (resume.places.size() > 1 && place.sequence > 1 && place.log_scn > 0)
          rules.start = std::max(rules.start, position_after(place.log_scn - 1));
      }
      memory.empty_tables.insert_range(catalog.tables() | std::views::keys);
    } else if (memory.dictionary_scn == catalog.dictionary().scn) {
      catalog.restore(memory.differences);
    } else {
      rules.is_dictionary_exact = false;
    }
    catalog.recall(tables);
    memory.dictionary_scn = catalog.dictionary().scn;
    memory.differences = catalog.differences();
    resume.files = this->files = std::move(memory);
  }

  [[nodiscard]] const DatabaseFacts& facts() const { return catalog.dictionary().facts; }

  /// Changes to the dictionary that lie between it and the logs are in neither.
  [[nodiscard]] std::optional<Finding> unseen_ddl() {
    const Scn scn = catalog.dictionary().scn;
    const bool is_early = scn != 0 && scn < files.origin;
    if (!is_early && scn <= std::ranges::min(finder.reaches(resume.places) | std::views::values))
      return std::nullopt;
    return Finding{
        .cause = std::format(
            "The dictionary is as of SCN {}, {}, so DDL between the two is not seen.", scn,
            is_early ? std::format("and the logs of all threads are there only from {} on", files.origin)
                     : "after the last log"),
        .fix = "If there was any, supply the logs between them, or a dictionary as of the first log.",
        .is_warning = true};
  }

  Catalog catalog;
  Resume resume;
  FileMemory files;
  FileFinder finder;
  ReplayRules rules;
};

class FileCapture final : public Capture {
 public:
  FileCapture(const Options& options, const PipelineState& state, std::stop_token stop)
      : stop_(std::move(stop)),
        stored_(state.tables),
        start_(options, state.checkpoint, state.tables),
        budget_(budget_of(options)),
        log_rules_(start_.finder.rules()),
        copies_(start_.catalog, start_.files,
                {.checkpoint = {.position = start_.rules.start}, .tables = stored_}, stop_) {
    log_rules_.patience = kArrivalPatience;
    start_.rules.stop = stop_;
  }

  [[nodiscard]] Checkpoint start() const override {
    return {.position = start_.rules.start, .resume = start_.resume.text()};
  }
  void acknowledge(Position /*durable*/, Position /*applied*/) override {}
  void finish() override {}
  LogGauges tend() override { return {.lag_bytes = lag_bytes_}; }

  /// It is asked before `follow`, by those who do not wait for files.
  [[nodiscard]] Position head() override {
    log_rules_.patience = {};
    start_.finder.require_sound(start_.resume.places);
    const std::map<Thread, Scn> reaches = start_.finder.reaches(start_.resume.places);
    const auto [lowest, highest] =
        std::ranges::minmax_element(reaches, {}, [](const auto& entry) { return entry.second; });
    const Scn reach = lowest->second;
    if (highest->second > reach) warn_of_laggard(lowest->first, reach);
    awaited_ = reach == 0 ? 0 : reach - 1;
    return position_after(awaited_);
  }

  [[nodiscard]] std::string resume_state(const Commit& /*commit*/, std::string_view cursor) const override {
    Resume resume = start_.resume;
    resume.files = copies_.memory_of(resume.move_to(cursor));
    return resume.text();
  }

  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(const SchemaPtr& schema,
                                                   std::stop_token /*stop*/) override {
    return copies_.snapshot(*schema);
  }

  void follow(LogSink& sink) override {
    Merger merger(start_.finder, log_rules_, start_.resume.places, scn_of(start_.rules.start) + 1);
    Replayer replayer(start_.catalog, merger, budget_, copies_, start_.rules, stored_, sink);
    Interval unreadable(kArrivalPatience);
    const auto on_idle = [&] {
      lag_bytes_ = start_.finder.bytes_from(merger.places());
      try {
        start_.finder.require_readable();
        unreadable.restart();
      } catch (const Error&) {
        if (unreadable.due()) throw;
      }
    };
    on_idle();
    follow_logs(replayer, merger, sink, awaited_, on_idle, stop_);
  }

 private:
  std::stop_token stop_;
  std::vector<TableRecord> stored_;
  FileStart start_;
  SpoolBudget budget_;
  LogRules log_rules_;
  mutable EmptyCopies copies_;
  std::atomic<Scn> awaited_ = 0;
  std::atomic<std::int64_t> lag_bytes_ = 0;
};

}  // namespace

SourceReport check_files(const Options& options, const std::optional<PipelineState>& stored) try {
  const PipelineState state = stored.value_or(PipelineState());
  FileStart start(options, state.checkpoint, state.tables);
  start.finder.require_sound(start.resume.places);
  SourceReport report = report_tables(start.catalog, options.tables);
  if (const std::optional<Finding> finding = start.unseen_ddl()) report.findings.push_back(*finding);
  return report;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::transient) throw;
  return {.findings = {Finding::of(error)}};
}

std::unique_ptr<Capture> open_files(const Options& options, const PipelineState& state,
                                    std::stop_token stop) {
  const auto is_wanted_anew = [](const TableRecord& record) {
    return record.resyncs_requested > record.resyncs_served;
  };
  if (!state.checkpoint.resume.empty() && !state.tables.empty() &&
      std::ranges::all_of(state.tables, is_wanted_anew)) {
    const Findings findings = check_files(options, state).findings;
    if (!findings.empty() && findings.front().is_other_source) throw OtherSource(findings.front().cause);
    throw Gap("The logs are applied again from the first.");
  }
  return std::make_unique<FileCapture>(options, state, std::move(stop));
}

void list_files(const Options& options, LogSink& sink, const std::stop_token& stop) {
  FileStart start(options, {});
  if (const std::optional<Finding> finding = start.unseen_ddl())
    log::warning(finding->cause, {.fix = finding->fix});
  start.rules.is_listing = true;
  start.rules.start = {};
  start.rules.stop = stop;
  SpoolBudget budget = budget_of(options);
  ReplayHost host;
  Merger merger(start.finder, start.finder.rules(), start.resume.places, 0);
  Replayer replayer(start.catalog, merger, budget, host, start.rules, {}, sink);
  read_logs(replayer, merger, kNoScn, stop);
  // An idle thread can have kept the others from being read.
  start.finder.require_sound(start.resume.places);
}

LogGauges gauge_files(const Options& options, const Checkpoint& checkpoint) {
  const FileStart start(options, checkpoint);
  return {.lag_bytes = start.finder.bytes_from(start.resume.places)};
}

void require_first_files(const Options& options, const Checkpoint& checkpoint) {
  const FileStart start(options, {});
  start.finder.require_sound({});
  FileMemory before;
  try {
    before = Resume::parse(checkpoint.resume, /*is_of_files=*/true, start.facts()).files.value_or(before);
  } catch (const Gap&) {
    return;
  }
  if (start.files.origin <= before.origin || start.files.dictionary_scn != before.dictionary_scn) return;
  throw Error(ErrorKind::needs_operator,
              std::format("The files now start at SCN {}, so a new copy would lack the changes since {}.",
                          start.files.origin, before.origin),
              "Put back the earlier logs. To do without those changes, give a dictionary as of the first log "
              "that is left.");
}

}  // namespace tc::oracle
