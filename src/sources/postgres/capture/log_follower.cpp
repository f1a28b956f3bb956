#include "sources/postgres/capture/log_follower.h"

#include <ranges>
#include <thread>

#include "io/log.h"
#include "sources/postgres/capture/formulas.h"
#include "sources/postgres/log/backlog.h"

namespace tc::pgsource {
namespace {

/// A commit that is sent this long after it happened is part of a backlog.
constexpr std::int64_t kBacklogAgeUs = 100'000;
/// In a backlog, a nap this long closes the TCP window. The server's messages then pile up and travel
/// together, which halves its work.
constexpr Duration kNap = 10ms;
/// Decoding this much again at a start costs less than releasing it first.
constexpr Lsn kLeastToReleaseBytes = 4 * kMiB;
/// A backlog has ended once the stream is silent for this long.
constexpr Duration kBacklogSilence = 2ms;
constexpr std::size_t kSubtransactionsInQuery = 50'000;
/// The ids of a transaction that has yet to show as committed are in progress.
constexpr std::string_view kAnyAborted = R"sql(
SELECT pg_current_wal_flush_lsn() AS flushed FROM unnest($1::int8[]) id, {}
WHERE coalesce(pg_xact_status(full_id), 'aborted') = 'aborted' LIMIT 1)sql";

Gap missing_commit(Lsn end) {
  return Gap(
      std::format("The source's log does not have the commit at {}, which the target has: the source was "
                  "restored to an earlier state, and has been written since.",
                  lsn_text(end)));
}

}  // namespace

LogFollower::LogFollower(CaptureParts parts, Snapshots& snapshots, const Checkpoint& start, Lsn confirmed,
                         Lsn furthest, std::unique_ptr<Walsender> walsender, std::stop_token stop)
    : parts_(parts),
      stop_(std::move(stop)),
      options_{.slot = parts.slot.name(),
               .publication = parts.options.publication_name(),
               .raw_text = parts.charset.is_raw()},
      position_(lsn_of(start.position)),
      furthest_(furthest),
      durable_(position_),
      applied_(position_),
      unstarted_(std::move(walsender)) {
  // A slot that is behind the checkpoint is usual after a kill. So it is after a restore from a disk image.
  if (const Resume resume = Resume::parse(start.resume); confirmed <= resume.commit_lsn) unproven_ = resume;
  is_proven_ = !unproven_;
  if (parts.role == Role::owner) leaves_.emplace(parts, snapshots, stop_);
  // An observer's slot would not outlast the change to text.
  allows_binary_ = parts.role == Role::owner;
}

void LogFollower::follow(LogSink& sink) {
  if (parts_.options.evaluates_generated) {
    evaluator_ = make_evaluator(parts_.options.endpoint, parts_.charset, stop_);
    completer_ = std::make_unique<Completer>(sink, *evaluator_);
    sink_ = completer_.get();
    decoder_ = std::make_unique<PgoutputDecoder>(*completer_, parts_.charset, parts_.options.keeps_history);
  } else {
    sink_ = &sink;
    decoder_ = std::make_unique<PgoutputDecoder>(sink, parts_.charset, parts_.options.keeps_history);
  }
  adopt(parts_.catalog.take_updates());
  if (parts_.role == Role::observer) {
    options_.binary = false;
    stream();
    throw Error(ErrorKind::transient, "A table was altered while the log was read.", "Try again.");
  }
  release_log();
  while (true) {
    options_.binary = allows_binary_;
    options_.streams = allows_streaming();
    must_reread_ = false;
    read_backlog();
    try {
      if (goes_on()) stream();
    } catch (const pg::ServerError& error) {
      // A dropped publication fails the stream of a server before 18, and this tells it in better words.
      if (error.kind() != ErrorKind::transient) parts_.catalog.try_refresh();
      if (error.sqlstate() == pg::sqlstate::kUntranslatableCharacter) {
        throw Gap(
            "The source's log holds text that has no equivalent in Unicode, and cannot be read past it. The "
            "source server's log names the bytes; mend the rows that have them.");
      }
      // An array of a type with no binary form, in a table that is published but not ours, or since altered.
      if (!options_.binary || error.sqlstate() != pg::sqlstate::kUndefinedFunction) throw;
      allows_binary_ = false;
    }
    decoder_->restart();
    {
      const std::scoped_lock lock(mutex_);
      started_.reset();
    }
    parts_.control.with([&](pg::Connection& connection) { parts_.slot.evict_user(connection); });
  }
}

void LogFollower::read_backlog() {
  const auto worthwhile = [&](pg::Connection& connection) {
    return BacklogReader::is_worthwhile(connection, options_.slot);
  };
  if (!parts_.control.with(worthwhile)) return;
  bool has_read_all = false;
  try {
    BacklogReader reader(parts_.options.endpoint, stop_, options_);
    for (Interval pace(5s); goes_on();) {
      const Lsn before = position_;
      reader.read_stretch([&](std::string_view message) {
        if (goes_on()) feed(message);
      });
      sink_->pause(/*caught_up=*/true);
      if (!reader.plan_next(decoder_->restart(), position_ > before)) break;
      if (pace.due()) release_log();
    }
    has_read_all = reader.has_read_all();
  } catch (const pg::ServerError& error) {
    log::info(std::format("The rest of the backlog is read through the walsender. {}", error.what()));
  }
  decoder_->restart();
  sink_->pause(/*caught_up=*/true);
  if (!goes_on()) return;
  // A walsender that started now would first decode the whole backlog again. But a lake commits only when its
  // interval is over, which the rest of a backlog is not to wait for.
  for (Interval pace(2s); applied_ < position_; sleep_for(2ms, stop_)) {
    if (!pace.due()) continue;
    if (!has_read_all) break;
    release_log();
  }
  if (!is_finishing_) release_log();
}

void LogFollower::release_log() {
  const auto state =
      parts_.control.with([&](pg::Connection& connection) { return parts_.slot.state(connection); });
  const Lsn durable = durable_;
  if (!state || unproven_ || durable - std::min(durable, state->restart) < kLeastToReleaseBytes) return;
  // This reads the log, which takes too long for the control connection.
  pg::Connection connection(parts_.options.endpoint, stop_);
  // A slot keeps its log back to a point that it finds only below a position that is already confirmed.
  if (state->confirmed < durable) parts_.slot.advance(connection, durable);
  parts_.slot.advance(connection, durable);
}

void LogFollower::stream() {
  const std::shared_ptr<Walsender> walsender =
      unstarted_ ? std::move(unstarted_) : std::make_unique<Walsender>(parts_.options.endpoint, stop_);
  walsender->start(options_, unproven_ ? unproven_->commit_lsn : position_);
  {
    const std::scoped_lock lock(mutex_);
    started_ = walsender;
  }
  while (goes_on()) {
    if (const auto message = walsender->next()) {
      feed(*message);
      continue;
    }
    if (parts_.catalog.has_updates()) adopt(parts_.catalog.take_updates());
    if (leaves_) leaves_->tend(position_);
    if (!goes_on() || walsender->wait(0s)) continue;
    if (walsender->sent_at_us() - last_commit_us_ > kBacklogAgeUs) {
      sink_->pause(/*caught_up=*/false);
      std::this_thread::sleep_for(kNap);
      if (walsender->wait(kBacklogSilence)) continue;
    }
    sink_->pause(/*caught_up=*/true);
    walsender->wait(250ms);
  }
}

void LogFollower::feed(std::string_view message) {
  decoder_->pass(position_);
  const std::optional<EndedTransaction> ended = decoder_->feed(message);
  if (decoder_->needs_text()) allows_binary_ = false;
  if (!ended) return;
  const auto xid = static_cast<Xid>(ended->commit.txn);
  last_commit_us_ = ended->commit.time_us;
  if (ended->may_follow_ddl) parts_.catalog.see(xid, stop_);
  if (parts_.catalog.has_updates()) adopt(parts_.catalog.take_updates(), *ended);
  if (leaves_ && !ended->relations.empty()) leaves_->pass(xid);
  if (must_reread_ || !is_new(*ended) || ended->is_empty || has_untold_rollback(*ended))
    return sink_->abort(xid);
  if (leaves_ && ended->is_marker) adopt(leaves_->load(ended->commit, *sink_));
  position_ = lsn_of(ended->commit.position);
  last_xid_ = xid;
  sink_->commit(ended->commit, bytes_of(ended->commit_lsn), ended->unreadable);
  if (leaves_) leaves_->tend(position_);
}

bool LogFollower::is_new(const EndedTransaction& ended) {
  const Lsn end = lsn_of(ended.commit.position);
  if (unproven_ && end >= position_) {
    if (end != position_ || ended.commit.txn != unproven_->xid ||
        ended.commit.time_us != unproven_->commit_time_us)
      throw missing_commit(position_);
    unproven_.reset();
    is_proven_ = true;
    // Without layouts, the changes of open transactions were passed over.
    if (!held_updates_.empty()) must_reread_ = decoder_->is_reading();
    adopt({});
  }
  if (position_ < furthest_ && end > furthest_) throw missing_commit(furthest_);
  if (end == furthest_) furthest_ = 0;
  return end > position_;
}

bool LogFollower::has_untold_rollback(const EndedTransaction& ended) {
  for (const auto some : ended.subtransactions | std::views::chunk(kSubtransactionsInQuery)) {
    const pg::Result aborted = parts_.control.with([&](pg::Connection& connection) {
      return connection.query(std::format(kAnyAborted, kFullId),
                              {pg::array_text(std::ranges::to<std::vector>(some))});
    });
    if (aborted.empty()) continue;
    // To the end of the log, so that a backlog with many is read again only once.
    streams_from_ = parse_lsn(aborted.front().text("flushed"));
    return true;
  }
  return false;
}

void LogFollower::adopt(std::vector<CatalogUpdate> updates, const EndedTransaction& ended) {
  for (CatalogUpdate& update : updates) {
    allows_binary_ = allows_binary_ && update.allows_binary;
    held_updates_.push_back(std::move(update));
  }
  // The catalog of a restored source would take columns and partitions from the target.
  if (unproven_ && parts_.role == Role::owner) return;
  for (CatalogUpdate& update : std::exchange(held_updates_, {})) {
    must_reread_ = must_reread_ || ended.touches(update.altered) || decoder_->is_reading(update.altered);
    decoder_->set_layouts(std::move(update.layouts));
    sink_->tables(std::move(update.tables));
  }
}

bool LogFollower::acknowledge(Lsn durable, Lsn applied) {
  durable_ = durable;
  applied_ = applied;
  // Once the slot has passed the checkpoint's commit, nothing could show that the source was restored.
  if (!is_proven_) return false;
  const std::scoped_lock lock(mutex_);
  if (!started_) return false;
  try {
    started_->acknowledge(durable);
  } catch (const Error&) {
    return false;  // The thread that reads finds out why.
  }
  return true;
}

}  // namespace tc::pgsource
