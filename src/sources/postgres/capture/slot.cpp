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
      "wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS lost "
      "FROM pg_replication_slots s WHERE slot_name = $1",
      {name_});
  if (result.empty()) return std::nullopt;
  const pg::Tuple row = result.front();
  return State{.is_lost = row.flag("lost"),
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
                                 const Checkpoint& checkpoint, bool may_be_ahead) const {
  const Resume resume = Resume::parse(checkpoint.resume);
  const Lsn position = lsn_of(checkpoint.position);
  const Walsender::System system = walsender.identify();
  if (system.identifier != resume.system || database_ != resume.database) {
    throw Gap("The source is another database than the one that this pipeline has copied.");
  }
  if (system.flushed < position ||
      (system.timeline != resume.timeline &&
       walsender.fork_point(system.timeline, resume.timeline).value_or(0) < position)) {
    throw Gap(
        std::format("The source's log does not reach the checkpoint {}: the source was restored, or "
                    "failed over to a standby that was behind.",
                    lsn_text(position)));
  }
  const std::optional<State> slot = state(connection);
  if (!slot)
    throw Gap(
        std::format("The replication slot {} is gone, and with it changes since the checkpoint.", name_));
  if (slot->is_lost) {
    throw Gap(
        std::format("The replication slot {} is lost: the source has removed log that was still needed, "
                    "as it does past max_slot_wal_keep_size.",
                    name_));
  }
  if (slot->confirmed > position && !may_be_ahead) {
    throw Gap(
        std::format("The replication slot {} is at {}, past the checkpoint {}: the target was rolled back, "
                    "or the slot was made anew or read by another program.",
                    name_, lsn_text(slot->confirmed), lsn_text(position)));
  }
  return *slot;
}

void require_same_publication(const Options& options, const std::optional<Publication>& publication,
                              const std::string& stamp) {
  if (publication && publication->stamp == stamp) return;
  throw Gap(
      std::format("The publication {} was dropped, replaced or altered, so changes may have been left out.",
                  options.publication_name()));
}

}  // namespace tc::pgsource
