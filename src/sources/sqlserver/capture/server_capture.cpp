#include "sources/sqlserver/capture/server_capture.h"

#include <algorithm>
#include <condition_variable>
#include <format>
#include <mutex>

#include "sources/sqlserver/capture/resume.h"
#include "sources/sqlserver/capture/server_pages.h"
#include "sources/sqlserver/replay/committed_rows.h"
#include "sources/sqlserver/replay/position.h"

namespace tc::mssql {
namespace {

/// The log is polled, the more slowly the longer it has been idle.
constexpr Duration kShortestPoll = 10ms;
constexpr Duration kLongestPoll = 250ms;

/// At the end of the log.
Checkpoint first_checkpoint(Server& server, const DatabaseFacts& facts) {
  // A transaction that is open at the last of these is open at the second, or began after the first.
  const Lsn before = server.durable_end();
  const Lsn oldest = server.oldest_open();
  const Lsn end = server.durable_end();
  const Resume resume{.family = facts.family, .fork = facts.fork, .from = std::min(before, oldest)};
  return {.position = position_before(end.next()), .resume = resume.text()};
}

/// Throws Gap unless the checkpoint is in the database's history.
Resume resume_at(const Checkpoint& checkpoint, Server& server, const DatabaseFacts& facts) {
  Resume resume = Resume::parse(checkpoint.resume);
  const Lsn at = lsn_of(checkpoint.position);
  if (resume.is_of_files)
    throw OtherSource("The pipeline was started with source.files, and now has source.url.");
  if (resume.family != facts.family)
    throw OtherSource("The source is another database than the one that was copied.");
  if (resume.fork != facts.fork) throw Gap("The source has been restored from a backup.");
  if (const Lsn end = server.durable_end(); end < at)
    throw Gap(
        std::format("The source's log ends at {}, before the checkpoint at {}.", end.text(), at.text()));
  return resume;
}

class ServerCapture final : public Capture {
 public:
  ServerCapture(const Options& options, const PipelineState& state, std::stop_token stop)
      : options_(options),
        stop_(std::move(stop)),
        server_(connect(options, stop_)),
        facts_(server_->facts()),
        start_(state.checkpoint.resume.empty() ? first_checkpoint(*server_, facts_) : state.checkpoint),
        resume_(resume_at(start_, *server_, facts_)),
        log_(*server_, options.spill_dir),
        replay_(options, log_, Audience::Purpose::replicate, TableList(state.tables)),
        budget_{.limit_bytes = 16 * kMiB, .directory = options.spill_dir} {}

  [[nodiscard]] Checkpoint start() const override { return start_; }
  LogGauges tend() override { return {}; }
  void acknowledge(Position /*durable*/, Position /*applied*/) override {}
  void finish() override {}
  [[nodiscard]] Position head() override {
    return position_before(connect(options_, stop_)->durable_end().next());
  }

  [[nodiscard]] std::string resume_state(const Commit& /*commit*/, std::string_view cursor) const override {
    return resume_.text_at(cursor);
  }

  void follow(LogSink& sink) override {
    const Cut cut(log_, resume_.from, lsn_of(start_.position));
    seed_catalog(replay_, *server_, cut);
    RowFinder finder(replay_, *server_, log_, cut);
    replay_.audience.admit(sink, start_.position);
    Lsn done;
    for (int idle = 0;; sleep_for(backoff(idle, kShortestPoll, kLongestPoll), stop_)) {
      // What is not on disk would be lost in a crash, and its LSNs be used again.
      const Lsn end = server_->durable_end();
      idle = end > done ? 0 : idle + 1;
      if (idle > 0) continue;
      log_.read(std::max(done, cut.from()), [&](Lsn lsn, std::string_view bytes) {
        if (lsn > end) return false;
        if (const Record record(bytes); lsn > done && cut.is_later(lsn, record))
          replay_.replayer.apply(lsn, record);
        done = lsn;
        return true;
      });
      if (done < end)
        throw Error(ErrorKind::transient, "The source's log ended early.", "Nothing: it is read again.");
      replay_.replayer.mark(done.next(), done);
      sink.pause(/*caught_up=*/true);
      publish(done);
    }
  }

  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(const SchemaPtr& schema, std::stop_token stop) override {
    const std::unique_ptr<Server> server = connect(options_, stop);
    const Lsn quiet_point = server->quiet_point(schema->name);
    std::unique_lock lock(mutex_);
    if (!has_moved_.wait(lock, stop, [&] { return done_ >= quiet_point; })) throw Stopped();
    const TablePtr table = tables_.with_schema(*schema);
    lock.unlock();
    try {
      Mirror mirror({}, options_.spill_dir, 16 * kMiB);
      seed_table(mirror, *server, table, quiet_point);
      return committed_rows(*table, mirror, nullptr, position_before(quiet_point.next()), budget_, stop);
    } catch (const Malformed& fault) {
      // Off-row values that are freed while the pages are read can be missing.
      throw Error(ErrorKind::transient, std::format("Cannot copy {}: {}.", schema->name.text(), fault.what()),
                  "If this goes on, copy it while it is not written, or leave it out with source.exclude.");
    }
  }

 private:
  void publish(Lsn done) {
    const std::scoped_lock lock(mutex_);
    done_ = done;
    if (std::shared_ptr<const TableIndex> index = replay_.audience.tables().index(); index != index_) {
      index_ = std::move(index);
      tables_ = replay_.audience.tables();
    }
    has_moved_.notify_all();
  }

  const Options& options_;
  std::stop_token stop_;
  std::unique_ptr<Server> server_;
  DatabaseFacts facts_;
  Checkpoint start_;
  Resume resume_;
  ServerLog log_;
  Replay replay_;
  SpoolBudget budget_;

  /// How far `follow` has come, and the tables there.
  std::mutex mutex_;
  std::condition_variable_any has_moved_;
  Lsn done_;
  TableList tables_;
  std::shared_ptr<const TableIndex> index_;
};

}  // namespace

std::unique_ptr<Capture> open_server(const Options& options, const PipelineState& state,
                                     std::stop_token stop) {
  return std::make_unique<ServerCapture>(options, state, std::move(stop));
}

SourceReport check_server(const Options& options, const std::optional<PipelineState>& stored,
                          const std::stop_token& stop) {
  const std::unique_ptr<Server> server = connect(options, stop);
  Findings findings = server->check();
  if (!std::ranges::all_of(findings, &Finding::is_warning)) return {.findings = std::move(findings)};
  const DatabaseFacts facts = server->facts();
  try {
    if (stored && !stored->checkpoint.resume.empty())
      server->read_log(resume_at(stored->checkpoint, *server, facts).from,
                       [](Lsn, std::string_view) { return false; });
  } catch (const Gap& gap) {
    findings.push_back(Finding::of(gap));
  }
  const Checkpoint now = first_checkpoint(*server, facts);
  ServerLog log(*server, options.spill_dir);
  Replay replay(options, log, Audience::Purpose::replicate, TableList());
  seed_catalog(replay, *server, Cut(log, Resume::parse(now.resume).from, lsn_of(now.position)));
  SourceReport report = report_tables(replay, options.tables);
  report.findings.insert_range(report.findings.begin(), findings);
  return report;
}

void list_server(const Options& options, LogSink& sink, const std::stop_token& stop) {
  const std::unique_ptr<Server> server = connect(options, stop);
  ServerLog log(*server, options.spill_dir);
  Replay replay(options, log, Audience::Purpose::list, TableList());
  const Lsn end = server->durable_end();
  Lsn first;
  server->read_log({}, [&](Lsn lsn, std::string_view /*record*/) {
    first = lsn;
    return false;
  });
  const Cut cut(log, first, {});
  seed_catalog(replay, *server, cut);
  RowFinder finder(replay, *server, log, cut);
  replay.audience.admit(sink, {});
  log.read(first, [&](Lsn lsn, std::string_view bytes) {
    if (lsn <= end) replay.replayer.apply(lsn, Record(bytes));
    return lsn < end;
  });
}

}  // namespace tc::mssql
