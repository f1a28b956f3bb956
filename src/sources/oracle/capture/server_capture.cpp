#include "sources/oracle/capture/server_capture.h"

#include <algorithm>
#include <format>
#include <mutex>
#include <ranges>

#include "sources/oracle/capture/follower.h"
#include "sources/oracle/capture/report.h"
#include "sources/oracle/capture/resume.h"
#include "sources/oracle/decode/position.h"
#include "sources/oracle/live/server.h"

namespace tc::oracle {
namespace {

/// A write can be under way, and a mount can be slow to show a new archive.
constexpr Duration kWritePatience = 5s;

/// As of now, if the server no longer has the undo for that SCN.
Dictionary dictionary_from(Server& server, Scn scn) {
  std::optional<Dictionary> dictionary = server.dictionary(scn);
  if (!dictionary) dictionary = server.dictionary(server.current_scn());
  if (dictionary) return std::move(*dictionary);
  throw Error(ErrorKind::transient, "The server's undo does not last for one reading of the dictionary.",
              "Raise UNDO_RETENTION.");
}

Catalog catalog_of(Dictionary dictionary, const Options& options, std::span<const TableRecord> stored) {
  Catalog catalog(std::move(dictionary), options.tables, /*needs_logging=*/true);
  catalog.recall(stored);
  return catalog;
}

LogRules log_rules_of(const DatabaseFacts& facts) {
  return {.database_id = facts.database_id, .resetlogs_id = facts.resetlogs_id, .patience = kWritePatience};
}

Resume resume_of(Server& server, const Checkpoint& checkpoint) {
  Resume resume = Resume::parse(checkpoint.resume, /*is_of_files=*/false, server.facts());
  const Survey survey = server.survey();
  // On a cluster, this instance's SCN can trail another's.
  const bool is_behind = survey.threads.size() == 1 && survey.scn < scn_of(checkpoint.position);
  for (const Place& place : resume.places) {
    const auto state = std::ranges::find(survey.threads, place.thread, &ThreadState::thread);
    if (is_behind || (state != survey.threads.end() && state->sequence + 1 < place.sequence)) {
      throw Gap(std::format("The source is at SCN {}, before the checkpoint at {}, as after a restore.",
                            survey.scn, scn_of(checkpoint.position)));
    }
  }
  return resume;
}

/// Every transaction that is open at the start is read from its begin.
Checkpoint first_checkpoint(Server& server) {
  const DatabaseFacts& facts = server.facts();
  Resume resume{.database_id = facts.database_id,
                .resetlogs_id = facts.resetlogs_id,
                .container_id = facts.container_id};
  const Scn oldest = server.oldest_open_scn();
  for (const ThreadState& state : server.survey().threads) {
    const bool ended_before = state.is_closed && state.last_scn != 0 && state.last_scn < oldest;
    resume.places.push_back(
        {.thread = state.thread,
         .sequence = ended_before ? state.sequence : server.sequence_at(state.thread, oldest)});
  }
  return {.position = position_after(server.mark()), .resume = resume.text()};
}

class ServerHost final : public ReplayHost {
 public:
  ServerHost(Server& server, const Catalog& catalog, std::stop_token stop)
      : server_(server), stop_(std::move(stop)) {
    for (const TablePtr& table : catalog.tables() | std::views::values)
      tables_[table->schema->number] = table;
  }

  [[nodiscard]] std::optional<Dictionary> reload(Scn scn) override { return dictionary_from(server_, scn); }

  [[nodiscard]] bool await_logs(const Merger& merger) override {
    // An idle server writes nothing by itself.
    if (marked_.due()) std::ignore = server_.mark();
    if (stuck_.due()) warn_of_laggard(merger.laggard(), merger.bound());
    sleep_for(100ms, stop_);
    return true;
  }

  void on_dictionary_change(std::span<const TableChange> changes) override {
    const std::scoped_lock lock(mutex_);
    for (const TableChange& change : changes) {
      if (change.before) tables_.erase(change.before->schema->number);
      if (change.after) tables_[change.after->schema->number] = change.after;
    }
  }

  /// Safe on any thread.
  [[nodiscard]] TablePtr table_of(const Schema& schema) {
    const std::scoped_lock lock(mutex_);
    const auto found = tables_.find(schema.number);
    if (found == tables_.end()) throw altered_at_copy(schema);
    return found->second;
  }

 private:
  Server& server_;
  std::stop_token stop_;
  Interval marked_{1s};
  Interval stuck_{1min};
  std::mutex mutex_;
  std::map<SchemaNumber, TablePtr> tables_;
};

class ServerCapture final : public Capture {
 public:
  ServerCapture(const Options& options, const PipelineState& state, std::stop_token stop)
      : options_(options),
        stop_(std::move(stop)),
        stored_(state.tables),
        server_(options, stop_),
        start_(state.checkpoint.resume.empty() ? first_checkpoint(server_) : state.checkpoint),
        resume_(resume_of(server_, start_)),
        catalog_(catalog_of(dictionary_from(server_, scn_of(start_.position)), options, stored_)),
        host_(server_, catalog_, stop_) {}

  [[nodiscard]] Checkpoint start() const override { return start_; }
  void acknowledge(Position /*durable*/, Position /*applied*/) override {}
  void finish() override {}
  LogGauges tend() override { return {}; }

  [[nodiscard]] Position head() override {
    const std::scoped_lock lock(mutex_);
    if (!marker_) marker_.emplace(options_, stop_);
    return await(position_after(marker_->mark()));
  }

  [[nodiscard]] std::string resume_state(const Commit& /*commit*/, std::string_view cursor) const override {
    Resume resume = resume_;
    resume.move_to(cursor);
    return resume.text();
  }

  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(const SchemaPtr& schema, std::stop_token stop) override {
    std::unique_ptr<Snapshot> rows = take_snapshot(options_, host_.table_of(*schema), stop);
    await(rows->whole_from());
    return rows;
  }

  void follow(LogSink& sink) override {
    const Scn start = scn_of(start_.position);
    const LogRules rules = log_rules_of(server_.facts());
    SpoolBudget budget = budget_of(options_);
    Merger merger(server_, rules, resume_.places, start);
    Replayer replayer(catalog_, merger, budget, host_,
                      {.start = start_.position,
                       .unread = resume_.unread,
                       .is_dictionary_exact = catalog_.dictionary().scn == start,
                       .stop = stop_},
                      stored_, sink);
    follow_logs(replayer, merger, sink, awaited_, [] {}, stop_);
  }

 private:
  Position await(Position position) {
    for (Scn known = awaited_;
         known < scn_of(position) && !awaited_.compare_exchange_weak(known, scn_of(position));) {
    }
    return position;
  }

  const Options& options_;
  std::stop_token stop_;
  std::vector<TableRecord> stored_;
  /// Only `follow` uses it once the capture is open.
  Server server_;
  Checkpoint start_;
  Resume resume_;
  Catalog catalog_;
  ServerHost host_;
  std::atomic<Scn> awaited_ = 0;
  std::mutex mutex_;
  std::optional<Server> marker_;
};

/// The oldest of the thread's logs from which all are there.
Place oldest_place(Server& server, const ThreadState& state) {
  Place place{.thread = state.thread, .sequence = state.sequence};
  for (Sequence sequence = state.sequence; sequence > 0; --sequence) {
    LogCopies copies = server.find(state.thread, sequence);
    copies.archived.append_range(copies.online);
    const auto holds_it = [&](const std::filesystem::path& path) {
      const std::optional<LogHeader> header =
          std::filesystem::exists(path) ? LogFile(path, /*is_online=*/true).header() : std::nullopt;
      if (!header || header->sequence != sequence) return false;
      place = {.log_scn = header->first_scn, .thread = state.thread, .sequence = sequence};
      return true;
    };
    if (std::ranges::none_of(copies.archived, holds_it)) break;
  }
  return place;
}

}  // namespace

SourceReport check_server(const Options& options, const std::optional<PipelineState>& stored,
                          const std::stop_token& stop) {
  Server server(options, stop);
  if (std::optional<Finding> obstacle = server.obstacle()) return {.findings = {*std::move(obstacle)}};
  const Catalog catalog = catalog_of(dictionary_from(server, server.current_scn()), options,
                                     stored.value_or(PipelineState()).tables);
  SourceReport report = report_tables(catalog, options.tables);
  report.findings.append_range(
      server.check(catalog.tables() | std::views::values | std::ranges::to<std::vector>()));
  if (!stored || stored->checkpoint.resume.empty()) return report;
  try {
    for (const Place& place : resume_of(server, stored->checkpoint).places) {
      const auto thread = static_cast<Thread>(place.thread);
      const LogCopies copies = server.find(thread, place.sequence);
      const Survey survey = server.survey();
      const auto state = std::ranges::find(survey.threads, thread, &ThreadState::thread);
      if (copies.online.empty() && copies.archived.empty() && state != survey.threads.end() &&
          state->sequence > place.sequence)
        throw missing_log(place, "");
    }
  } catch (const Gap& gap) {
    report.findings.push_back(Finding::of(gap));
  }
  return report;
}

std::unique_ptr<Capture> open_server(const Options& options, const PipelineState& state,
                                     std::stop_token stop) {
  return std::make_unique<ServerCapture>(options, state, std::move(stop));
}

Dictionary current_dictionary(const Options& options) {
  Server server(options, {});
  return dictionary_from(server, server.current_scn());
}

void list_server(const Options& options, LogSink& sink, const std::stop_token& stop) {
  Server server(options, stop);
  const Scn end = server.mark();
  std::vector<Place> places;
  Scn start = 1;
  for (const ThreadState& state : server.survey().threads) {
    places.push_back(oldest_place(server, state));
    // Before that, this thread's commits would be missing among the others.
    if (places.back().sequence > 1 || places.size() == 1) start = std::max(start, places.back().log_scn);
  }
  Catalog catalog(dictionary_from(server, start), options.tables, /*needs_logging=*/false);
  ServerHost host(server, catalog, stop);
  const LogRules rules = log_rules_of(server.facts());
  SpoolBudget budget = budget_of(options);
  Merger merger(server, rules, places, start);
  Replayer replayer(
      catalog, merger, budget, host,
      {.start = position_after(start - 1), .whole_after = kNoScn, .is_listing = true, .stop = stop}, {},
      sink);
  read_logs(replayer, merger, end, stop);
}

}  // namespace tc::oracle
