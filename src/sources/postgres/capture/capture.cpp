#include "sources/postgres/capture/capture.h"

#include "io/crash_point.h"
#include "sources/postgres/capture/log_follower.h"
#include "sources/postgres/capture/publication.h"
#include "sources/postgres/capture/snapshot.h"

namespace tc::pgsource {
namespace {

constexpr Duration kCatalogInterval = 2s;
/// About five times what reading one takes.
constexpr Duration kCatalogIntervalPerLeaf = 500us;
/// The source cannot update a published table that has lost its key until we see that.
constexpr Duration kLongestCatalogInterval = 5s;
/// With more than this retained, idle markers go on until the slot has moved up.
constexpr std::int64_t kIdleRetainedBytes = kMiB;

class PostgresCapture final : public Capture {
 public:
  PostgresCapture(const Options& options, Role role, const PipelineState& state, const std::stop_token& stop)
      : options_(options),
        role_(role),
        stop_(stop),
        control_(options.endpoint, stop),
        charset_(control_.with(read_charset)),
        slot_(control_.with([&](pg::Connection& connection) { return Slot(connection, options.pipeline); })),
        start_(state.checkpoint) {
    auto walsender = std::make_unique<Walsender>(options.endpoint, stop);
    const Lsn confirmed = control_.with([&](pg::Connection& connection) {
      return start_.resume.empty() ? start_anew(connection, *walsender)
                                   : resume(connection, *walsender, state);
    });
    durable_ = applied_ = lsn_of(start_.position);
    catalog_ = std::make_unique<CatalogWatch>(control_, options_, role, charset_, resume_, state);
    catalog_->refresh(stop);
    const CaptureParts parts{.options = options_,
                             .role = role,
                             .charset = charset_,
                             .slot = slot_,
                             .control = control_,
                             .catalog = *catalog_};
    snapshots_ = std::make_unique<Snapshots>(parts);
    const Lsn furthest = role == Role::owner && !state.checkpoint.resume.empty() ? furthest_commit(state) : 0;
    follower_ = std::make_unique<LogFollower>(parts, *snapshots_, start_, confirmed, furthest,
                                              std::move(walsender), stop);
  }

  [[nodiscard]] Checkpoint start() const override { return start_; }
  [[nodiscard]] std::string database_identity() override {
    return control_.with(pgsource::database_identity);
  }
  void follow(LogSink& sink) override { follower_->follow(sink); }
  [[nodiscard]] Position head() override {
    if (role_ == Role::observer) catalog_->refresh(stop_);
    return position_of(control_.write_marker());
  }
  void acknowledge(Position durable, Position applied) override {
    durable_ = lsn_of(durable);
    applied_ = lsn_of(applied);
  }
  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(const SchemaPtr& schema, std::stop_token stop) override {
    return snapshots_->take(schema, stop);
  }

  [[nodiscard]] std::string resume_state(const Commit& commit, std::string_view cursor) const override {
    Resume resume = resume_;
    resume.commit_lsn = from_bytes<Lsn>(cursor);
    resume.xid = static_cast<Xid>(commit.txn);
    resume.commit_time_us = commit.time_us;
    return resume.text();
  }

  LogGauges tend() override {
    follower_->acknowledge(durable_, applied_);
    snapshots_->give_way();
    const LogGauges gauges =
        control_.with([&](pg::Connection& connection) { return slot_.gauges(connection, durable_); });
    if (catalog_interval_.due()) {
      std::string activity = control_.with(current_snapshot);
      // Publishing can be held up by a lock that no transaction id goes with, hence the second interval.
      if ((activity != catalog_activity_ || quiet_catalog_interval_.due()) && catalog_->try_refresh()) {
        catalog_activity_ = std::move(activity);
      }
      catalog_interval_ = Interval(std::clamp(catalog_->leaves() * kCatalogIntervalPerLeaf, kCatalogInterval,
                                              kLongestCatalogInterval));
    }
    if (marker_interval_.due() && needs_marker(gauges)) control_.write_marker();
    return gauges;
  }

  void finish() override {
    const Lsn durable = durable_;
    follower_->expect_end();
    for (int tries = 1; tries < 20; ++tries) {
      const bool sent = follower_->acknowledge(durable, applied_);
      const auto state = control_.with([&](pg::Connection& connection) {
        // The reader may be busy with a later stretch of the backlog.
        if (!sent && tries > 7) slot_.advance(connection, durable);
        return slot_.state(connection);
      });
      if (!state || state->confirmed >= durable) return crash_point(Step::acknowledged);
      sleep_for(backoff(tries, 1ms, 200ms), {});
    }
  }

 private:
  /// Differs from the last one if any transaction has ended since.
  static std::string current_snapshot(pg::Connection& connection) {
    return connection.run("SELECT pg_current_snapshot() AS list").front().text("list");
  }

  Lsn start_anew(pg::Connection& connection, Walsender& walsender) {
    slot_.evict_user(connection);
    slot_.drop(connection);
    // The slot reads the catalog as of each change, so the publication must be there before it.
    if (options_.owns_publication()) create_publication(connection, options_.own_publication());
    crash_point(Step::publication_created);
    const std::optional<Publication> publication = read_publication(connection, options_.publication_name());
    if (!publication) {
      throw Error(ErrorKind::needs_operator,
                  std::format("The source has no publication {}.", options_.publication),
                  "Create it, or remove source.publication to have one made.");
    }
    const Walsender::System system = walsender.identify();
    resume_ = {.system = system.identifier,
               .database = slot_.database(),
               .timeline = system.timeline,
               .publication_stamp = publication->stamp};
    const Lsn start = slot_.create(connection);
    crash_point(Step::slot_created);
    start_ = {.position = position_of(start), .resume = resume_.text()};
    return start;
  }

  Lsn resume(pg::Connection& connection, Walsender& walsender, const PipelineState& stored) {
    const Slot::State state = slot_.require_no_gap(connection, walsender, stored, role_ == Role::observer);
    resume_ = Resume::parse(start_.resume);
    require_same_publication(options_, read_publication(connection, options_.publication_name()),
                             resume_.publication_stamp);
    resume_.timeline = walsender.identify().timeline;
    start_.resume = resume_.text();
    if (role_ == Role::observer) {
      slot_.become_copy(walsender);
      const Lsn confirmed = slot_.state(connection).value_or(state).confirmed;
      start_.position = std::max(start_.position, position_of(confirmed));
      return confirmed;
    }
    if (state.user != 0) slot_.evict_user(connection);
    return state.confirmed;
  }

  /// While only other tables are written, a marker gives a commit to store and then to acknowledge. The slot
  /// is thus never ahead of the checkpoint, unless something is wrong.
  bool needs_marker(const LogGauges& gauges) {
    const Xid last = follower_->last_xid();
    if (std::exchange(last_xid_, last) != last) return false;
    return gauges.retained_bytes > kIdleRetainedBytes || last == 0 ||
           Visibility(control_.with(current_snapshot)).sees(last + 1);
  }

  const Options& options_;
  Role role_;
  std::stop_token stop_;
  Control control_;
  Charset charset_;
  Slot slot_;
  Checkpoint start_;
  Resume resume_;
  std::atomic<Lsn> durable_ = 0;
  std::atomic<Lsn> applied_ = 0;
  std::unique_ptr<CatalogWatch> catalog_;
  std::unique_ptr<Snapshots> snapshots_;
  std::unique_ptr<LogFollower> follower_;

  // These belong to the thread that tends.
  Interval catalog_interval_{kCatalogInterval};
  Interval quiet_catalog_interval_{20s};
  std::string catalog_activity_;
  Interval marker_interval_{2500ms};
  Xid last_xid_ = 0;
};

}  // namespace

std::unique_ptr<Capture> open_capture(const Options& options, Role role, const PipelineState& state,
                                      const std::stop_token& stop) {
  return std::make_unique<PostgresCapture>(options, role, state, stop);
}

}  // namespace tc::pgsource
