#include "targets/postgres/target.h"

#include <algorithm>
#include <format>

#include "targets/postgres/checks.h"
#include "targets/postgres/inspector.h"
#include "targets/postgres/session.h"
#include "targets/postgres/state_store.h"
#include "targets/postgres/writer.h"

namespace tc::pgtarget {
namespace {

/// How long an owner may stay silent before a standby takes over.
constexpr Duration kLease = 15s;
/// A compression that someone has chosen for the server, the database or our role stands.
constexpr const char* kTraits = R"sql(
current_setting('max_locks_per_transaction')::int8 * current_setting('max_connections')::int8 AS most_locks,
EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND source = 'default'
        AND setting = 'pglz' AND 'lz4' = ANY (enumvals)) AS uses_lz4)sql";

class PostgresTarget final : public Target {
 public:
  explicit PostgresTarget(Options options)
      : options_(std::move(options)),
        sessions_([this](const std::stop_token& stop) { return open_session(options_, stop); }) {}

  Findings check(const TargetCheck& request, std::stop_token stop) override {
    std::unique_ptr<pg::Connection> connection = sessions_.take(stop);
    Findings findings = check_target(*connection, options_, request);
    // Mending what was found can change the settings that a new session gets.
    if (std::ranges::all_of(findings, &Finding::is_warning)) sessions_.give_back(std::move(connection));
    return findings;
  }

  void execute(const std::string& statement) override {
    pg::Connection(options_.endpoint, {}).run(statement);
  }

  std::optional<PipelineState> load(std::stop_token stop) override {
    pg::Connection connection(options_.endpoint, stop);
    connection.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    std::optional<PipelineState> state = StateStore(options_).load(connection);
    if (state)
      state->is_owned = !connection.run("SELECT FROM " + lock_holders(Lock::owner, options_)).empty();
    connection.run("COMMIT");
    return state;
  }

  std::unique_ptr<Inspector> inspect(std::stop_token stop) override {
    return make_inspector(options_, std::move(stop));
  }

  void request_resync(std::span<const TableName> tables) override {
    pg::Connection connection(options_.endpoint, {});
    StateStore(options_).request_resync(connection, tables);
  }

  std::unique_ptr<Writer> acquire(std::stop_token stop) override try {
    std::unique_ptr<pg::Connection> lease = std::move(standby_);
    if (!lease) {
      lease = std::make_unique<pg::Connection>(options_.endpoint, stop,
                                               std::format("SET idle_session_timeout = {};", kLease / 1ms));
      lease->set_patience(kLease);
      // Only now, lest it take the server's last free place.
      sessions_.open_ahead(1);
    }
    lease->watch(stop);
    const pg::Result lock =
        lease->run(std::format("SELECT pg_try_advisory_lock({}) AS got, {} AS identity, {}",
                               lock_key(Lock::owner, options_), pg::kDatabaseIdentity, kTraits));
    if (lock.front().flag("got")) {
      const ServerTraits server{.most_locks = static_cast<std::size_t>(lock.front().number("most_locks")),
                                .uses_lz4 = lock.front().flag("uses_lz4"),
                                .identity = lock.front().text("identity")};
      return make_writer(options_, sessions_, std::move(lease), server, stop);
    }
    sessions_.clear();
    lease->watch({});
    standby_ = std::move(lease);
    return nullptr;
  } catch (...) {
    sessions_.clear();
    throw;
  }

 private:
  Options options_;
  pg::Pool sessions_;
  /// Kept between a standby's tries.
  std::unique_ptr<pg::Connection> standby_;
};

}  // namespace

std::unique_ptr<Target> make_target(Options options) {
  return std::make_unique<PostgresTarget>(std::move(options));
}

}  // namespace tc::pgtarget
