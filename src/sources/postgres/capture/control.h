#pragma once

#include <mutex>

#include "clients/postgres/connection.h"
#include "sources/postgres/decode/lsn.h"
#include "sources/postgres/decode/pgoutput.h"

namespace tc::pgsource {

[[nodiscard]] inline std::string database_identity(pg::Connection& connection) {
  return connection.run(std::format("SELECT {} AS id", pg::kDatabaseIdentity)).front().text("id");
}

/// The connection for short statements, shared between threads. Its locks time out.
class Control {
 public:
  Control(const pg::Endpoint& endpoint, const std::stop_token& stop) : connection_(endpoint, stop) {
    connection_.set_patience(2min);
    // Longer than the second after which autovacuum gives way.
    connection_.run(
        "SET lock_timeout = '2s'; SET synchronous_commit = local; SET default_transaction_read_only = off");
  }

  /// Gives `work` the connection to itself.
  template <std::invocable<pg::Connection&> Work>
  auto with(Work work) {
    const std::scoped_lock lock(mutex_);
    return work(connection_);
  }

  /// Commits a message, which needs no right and no table, and flushes all commits before it. The result
  /// lies after those and before the message's own commit.
  Lsn write_marker() {
    return with([](pg::Connection& connection) {
      const std::string sql =
          std::format("SELECT pg_logical_emit_message(true, '{}', '') AS lsn", kMarkerPrefix);
      return parse_lsn(connection.run(sql).front().text("lsn"));
    });
  }

 private:
  std::mutex mutex_;
  pg::Connection connection_;
};

}  // namespace tc::pgsource
