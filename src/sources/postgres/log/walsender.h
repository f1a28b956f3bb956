#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "clients/postgres/connection.h"
#include "sources/postgres/decode/wire.h"
#include "sources/postgres/log/stream_options.h"

namespace tc::pgsource {

/// A replication connection. `acknowledge` is safe on any thread; the rest belongs to one.
class Walsender {
 public:
  struct System {
    std::string identifier;
    std::int64_t timeline = 0;
    Lsn flushed = 0;
  };

  Walsender(const pg::Endpoint& endpoint, const std::stop_token& stop);

  [[nodiscard]] System identify();
  /// Where the history of `current` left the timeline `earlier`. Nothing if it never was on it.
  [[nodiscard]] std::optional<Lsn> fork_point(std::int64_t current, std::int64_t earlier);

  /// Makes a temporary copy, and returns its name.
  [[nodiscard]] std::string copy_slot(const std::string& slot);
  /// Delivers the transactions whose commit record starts at or after `from`.
  void start(const StreamOptions& options, Lsn from);
  /// The next pgoutput message, if one has arrived. It is valid until the next call.
  [[nodiscard]] std::optional<std::string_view> next();
  /// False if nothing arrived in time.
  bool wait(Duration timeout);
  /// The server's clock when it sent the last message, in microseconds since 1970.
  [[nodiscard]] std::int64_t sent_at_us() const { return sent_at_us_; }

  /// Lets the server release the log up to `durable`, and shows it that we are alive.
  void acknowledge(Lsn durable);

 private:
  void send_status(Lsn received, Lsn durable, bool wants_reply);

  std::mutex mutex_;
  pg::Connection connection_;
  std::int64_t sent_at_us_ = 0;
  Duration silence_{};
  Interval ping_{10s};
};

}  // namespace tc::pgsource
