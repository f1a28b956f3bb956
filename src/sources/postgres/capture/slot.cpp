#include "sources/postgres/capture/slot.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "sources/postgres/decode/lsn.h"

namespace tc::pgsource {
namespace {

std::string open_transactions(pg::Connection& connection) {
  return connection
      .run(
          "SELECT concat_ws(', ', (SELECT string_agg('process ' || pid, ', ') FROM pg_stat_activity "
          "                        WHERE backend_xid IS NOT NULL),"
          "  (SELECT string_agg('prepared transaction ' || quote_literal(gid), ', ') FROM "
          "pg_prepared_xacts)) AS list")
      .front()
      .text("list");
}

std::string loss_text(const std::string& reason) {
  if (reason == "wal_removed")
    return "the source has removed log that was still needed, as it does past max_slot_wal_keep_size";
  if (reason == "idle_timeout")
    return "it was unused for longer than the source's idle_replication_slot_timeout";
  return reason.empty() ? "" : "the source gives the reason " + reason;
}

}  // namespace

// Slot names are shared by all databases of a server, and have no capitals or hyphens.
Slot::Slot(pg::Connection& connection, const std::string& pipeline)
    : database_(connection.run("SELECT oid FROM pg_database WHERE datname = current_database()")
                    .front()
                    .oid("oid")),
      name_(std::format("twincommit_{}_{:08x}",
                        absl::StrReplaceAll(absl::AsciiStrToLower(pipeline), {{"-", "_"}}),
                        pg::stable_hash(std::format("{}/{}", pipeline, database_)))) {}

std::optional<Slot::State> Slot::state(pg::Connection& connection) const {
  const pg::Result result = connection.query(
      "SELECT active_pid, coalesce(confirmed_flush_lsn, '0/0') AS confirmed, coalesce(restart_lsn, '0/0') AS "
      "restart, "
      "coalesce(to_jsonb(s) ->> 'invalidation_reason', CASE wal_status WHEN 'lost' THEN 'wal_removed' END) "
      "AS lost "
      "FROM pg_replication_slots s WHERE slot_name = $1",
      {name_});
  if (result.empty()) return std::nullopt;
  const pg::Tuple row = result.front();
  return State{.loss = loss_text(row.text("lost")),
               .user = row.oid("active_pid"),
               .confirmed = parse_lsn(row.text("confirmed")),
               .restart = parse_lsn(row.text("restart"))};
}

LogGauges Slot::gauges(pg::Connection& connection, Lsn checkpoint) const {
  const pg::Result result = connection.query(
      "SELECT greatest(pg_current_wal_lsn() - $2::pg_lsn, 0) AS lag, pg_current_wal_lsn() - restart_lsn AS "
      "retained "
      "FROM pg_replication_slots WHERE slot_name = $1",
      {name_, lsn_text(checkpoint)});
  if (result.empty()) return {};
  return {.lag_bytes = result.front().number("lag"), .retained_bytes = result.front().number("retained")};
}

Lsn Slot::create(pg::Connection& connection) const {
  try {
    const std::string sql = std::format(
        "SET LOCAL lock_timeout = '20s'; SELECT lsn FROM pg_create_logical_replication_slot({}, "
        "'pgoutput'{})",
        pg::literal(name_), connection.server_version() >= 170000 ? ", failover => true" : "");
    return parse_lsn(connection.run(sql).front().text("lsn"));
  } catch (const pg::ServerError& error) {
    if (error.sqlstate() != pg::sqlstate::kLockNotAvailable) throw;
    throw Error(
        ErrorKind::transient,
        std::format("The replication slot cannot be made until the transactions that are open in the source "
                    "server have ended: {}.",
                    open_transactions(connection)),
        "Wait for them, or commit or roll them back.");
  }
}

void Slot::become_copy(Walsender& walsender) { name_ = walsender.copy_slot(name_); }

void Slot::evict_user(pg::Connection& connection) const {
  for (int tries = 1; tries < 20; ++tries) {
    const pg::Result ended = connection.query(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active",
        {name_});
    if (ended.empty()) return;
    sleep_for(backoff(tries, 1ms, 200ms), {});
  }
}

void Slot::drop(pg::Connection& connection) const {
  connection.query(
      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", {name_});
}

void Slot::advance(pg::Connection& connection, Lsn durable) const {
  try {
    connection.query(
        "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots "
        "WHERE slot_name = $1 AND NOT active AND confirmed_flush_lsn <= $2",
        {name_, lsn_text(durable)});
  } catch (const pg::ServerError& error) {
    if (error.sqlstate() != pg::sqlstate::kObjectInUse) throw;
  }
}

Slot::State Slot::require_no_gap(pg::Connection& connection, Walsender& walsender,
                                 const PipelineState& stored, bool may_be_ahead) const {
  const Resume resume = Resume::parse(stored.checkpoint.resume);
  const Lsn position = lsn_of(stored.checkpoint.position);
  const Lsn furthest = furthest_commit(stored);
  const Walsender::System system = walsender.identify();
  if (system.identifier != resume.system || database_ != resume.database) {
    throw OtherSource("The source is another database than the one that this pipeline has copied.");
  }
  const bool was_promoted = system.timeline != resume.timeline;
  if (system.flushed < furthest ||
      (was_promoted && walsender.fork_point(system.timeline, resume.timeline).value_or(0) < furthest)) {
    throw Gap(
        std::format("The source's log does not reach {}, which the target has: the source was restored, or "
                    "failed over to a standby that was behind.",
                    lsn_text(furthest)));
  }
  const std::optional<State> slot = state(connection);
  if (!slot) {
    throw Gap(std::format(
        "The replication slot {} is gone, and with it changes since the checkpoint{}.", name_,
        was_promoted ? ": the source was restored from a backup, or failed over to a standby that "
                       "had no copy of the slot, which sync_replication_slots keeps from PostgreSQL 17"
                     : ""));
  }
  require_not_lost(*slot);
  if (slot->confirmed > position && !may_be_ahead) {
    throw Gap(
        std::format("The replication slot {} is at {}, past the checkpoint {}: the target was rolled back, "
                    "or the slot was made anew or read by another program.",
                    name_, lsn_text(slot->confirmed), lsn_text(position)));
  }
  return *slot;
}

void Slot::require_not_lost(const State& state) const {
  if (!state.loss.empty()) throw Gap(std::format("The replication slot {} is lost: {}.", name_, state.loss));
}

Lsn furthest_commit(const PipelineState& stored) {
  Position furthest = stored.checkpoint.position;
  for (const TableRecord& table : stored.tables) {
    // The others' positions can be of a log that has been given up.
    if (table.state == TableState::streaming && table.resyncs_requested <= table.resyncs_served)
      furthest = std::max(furthest, table.copied_at);
  }
  return lsn_of(furthest);
}

void require_same_publication(const Options& options, const std::optional<Publication>& publication,
                              const std::string& stamp) {
  if (publication && publication->stamp == stamp) return;
  throw Gap(
      std::format("The publication {} was dropped, replaced or altered, so changes may have been left out.",
                  options.publication_name()));
}

}  // namespace tc::pgsource
