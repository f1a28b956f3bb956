#include "sources/db2/capture/capture.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "io/clock.h"
#include "sources/db2/capture/resume.h"
#include "sources/db2/capture/server_catalog.h"
#include "sources/db2/capture/snapshot.h"

namespace tc::db2 {
namespace {

constexpr Duration kShortestRest = 2ms;
constexpr Duration kLongestRest = 100ms;

Resume resume_of(const Checkpoint& checkpoint, const Server& server, LogReader& log) {
  if (checkpoint.resume.empty())
    return {.identity = server.identity(), .from = log.end(), .reuse = log.reuse()};
  Resume resume = Resume::parse(checkpoint.resume, server.identity());
  log.reuse().require_harmless(resume.reuse, checkpoint.position);
  resume.reuse = log.reuse();
  if (const Lri end = log.end(); end < Lri::of(checkpoint.position)) {
    throw Gap(std::format("The source's log ends at {}, before the checkpoint at {}, as after a restore.",
                          end.text(), Lri::of(checkpoint.position).text()));
  }
  return resume;
}

class ServerCapture final : public Capture {
 public:
  ServerCapture(const Options& options, const PipelineState& state, std::stop_token stop)
      : options_(options),
        stop_(std::move(stop)),
        budget_(budget_of(options)),
        catalog_(options, stop_),
        log_(options, stop_),
        resume_(resume_of(state.checkpoint, catalog_.server(), log_)),
        start_(state.checkpoint.resume.empty() ? resume_.from.position_before() : state.checkpoint.position),
        tables_(catalog_, log_.order(), options.has_column_rules),
        turns_(start_.tie == UINT64_MAX ? 0 : start_.tie) {
    // A pipeline can stop between its first checkpoint and its first tables.
    if (state.checkpoint.resume.empty() || state.tables.empty()) {
      tables_.start_anew(state.tables);
    } else {
      tables_.restore(state.tables, options.tables);
    }
  }

  [[nodiscard]] Checkpoint start() const override { return {.position = start_, .resume = resume_.text()}; }
  void acknowledge(Position /*durable*/, Position /*applied*/) override {}
  void finish() override {}
  LogGauges tend() override { return {}; }

  /// It is a new position even if the log stands still, so that it comes after this reading of the catalog.
  [[nodiscard]] Position head() override {
    Reading reading = ServerCatalog(options_, stop_).read(/*may_fail=*/false).value_or(Reading());
    const Lri end = reading.to;
    const std::scoped_lock lock(mutex_);
    offered_ = std::move(reading);
    overlaps_.await(end);
    return end.position_before(++turns_);
  }

  [[nodiscard]] std::string resume_state(const Commit& /*commit*/, std::string_view cursor) const override {
    return Resume{.identity = resume_.identity, .from = from_bytes<Lri>(cursor), .reuse = resume_.reuse}
        .text();
  }

  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(const SchemaPtr& schema, std::stop_token stop) override {
    return take_snapshot(options_, *schema, overlaps_, budget_, stop);
  }

  void follow(LogSink& sink) override {
    const ByteOrder order = log_.order();
    Replayer replayer(tables_, order, budget_, start_,
                      options_.keeps_history ? Replayer::Purpose::keep_history : Replayer::Purpose::replicate,
                      overlaps_, sink);
    Interval poll(3s);
    Interval progress(2s);
    std::uint64_t turn = take_offer();
    tables_.poll();
    int rests = 0;
    for (Lri next = resume_.from;;) {
      const LogBatch batch = log_.read(next);
      turn = take_offer();
      for_each_logged(batch.bytes, batch.records, order, next, std::bind_front(&Replayer::apply, &replayer));
      next = batch.next;
      if (poll.due()) tables_.poll();
      replayer.reach(next);
      if (const bool is_awaited = overlaps_.is_awaited(next); is_awaited || progress.due()) {
        turn = take_offer();
        replayer.reach(next);
        replayer.report_progress(next, turn);
        if (replayer.position() >= next.position_before()) overlaps_.pass(next, replayer.position());
      }
      sink.pause(batch.is_at_end);
      rests = batch.records > 0 ? 0 : rests + 1;
      if (batch.is_at_end) sleep_for(backoff(rests, kShortestRest, kLongestRest), stop_);
    }
  }

 private:
  /// Returns the turn of the last `head`.
  std::uint64_t take_offer() {
    const std::scoped_lock lock(mutex_);
    if (offered_) tables_.offer(std::exchange(offered_, {}).value_or(Reading()));
    return turns_;
  }

  const Options& options_;
  std::stop_token stop_;
  SpoolBudget budget_;
  /// Only `follow` uses these two and `tables_` once the capture is open.
  ServerCatalog catalog_;
  LogReader log_;
  Resume resume_;
  Position start_;
  Tables tables_;
  Overlaps overlaps_;
  std::mutex mutex_;
  std::optional<Reading> offered_;
  std::uint64_t turns_;
};

}  // namespace

SourceReport check_server(const Options& options, const std::optional<PipelineState>& stored,
                          const std::stop_token& stop) {
  ServerCatalog catalog(options, stop);
  Server& server = catalog.server();
  SourceReport report{.findings = server.check({})};
  // Without those, the log cannot be asked.
  if (!std::ranges::all_of(report.findings, &Finding::is_warning)) return report;
  try {
    Tables tables(catalog, catalog.log().order());
    tables.start_anew(stored.value_or(PipelineState()).tables);
    report = {.findings = server.check(tables.all()), .tables = tables.take_news()};
    report.findings.append_range(unmatched_patterns(options.tables, server.table_names()));
    if (stored && !stored->checkpoint.resume.empty())
      std::ignore = catalog.log().read(resume_of(stored->checkpoint, server, catalog.log()).from);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::transient) throw;
    report.findings.push_back(Finding::of(error));
  }
  return report;
}

std::unique_ptr<Capture> open_server(const Options& options, const PipelineState& state,
                                     std::stop_token stop) {
  return std::make_unique<ServerCapture>(options, state, std::move(stop));
}

void list_server(const Options& options, LogSink& sink, const std::stop_token& stop) {
  ServerCatalog catalog(options, stop);
  LogReader log(options, stop);
  const ByteOrder order = log.order();
  const Lri end = log.end();
  Lri next = log.activation();
  Tables tables(catalog, order, options.has_column_rules);
  tables.start_listing(next);
  SpoolBudget budget = budget_of(options);
  Witness none;
  Replayer replayer(tables, order, budget, {}, Replayer::Purpose::list, none, sink);
  while (next < end) {
    const LogBatch batch = log.read(next);
    for_each_logged(batch.bytes, batch.records, order, next, std::bind_front(&Replayer::apply, &replayer));
    next = batch.is_at_end ? end : batch.next;
  }
}

}  // namespace tc::db2
