#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "io/clock.h"

struct pg_conn;

namespace tc::pg {

struct Endpoint {
  /// "source" or "target", for messages.
  std::string side;
  /// A URL or connection string, as libpq takes them.
  std::string url;
  /// Overrides the URL's, unless empty.
  std::string password;
};

enum class Protocol : std::uint8_t { sql, replication };

using Handle = std::unique_ptr<pg_conn, void (*)(pg_conn*)>;

/// Why libpq cannot use `url`, in words that do not quote it. Empty if it can.
[[nodiscard]] std::string url_problem(const std::string& url);

[[nodiscard]] bool has_password(const std::string& url);
/// The same URL or connection string, with no password in it. One that libpq cannot use stays as it is.
[[nodiscard]] std::string without_password(const std::string& url);

/// No server answered, not even with a refusal.
class Unreachable : public Error {
 public:
  using Error::Error;
};

/// Tells failures that may pass, such as a server that is down, from those that will not.
[[nodiscard]] Handle connect(const Endpoint& endpoint, Protocol protocol, const std::stop_token& stop);

/// Waits for one of poll's `events`. False on time-out.
bool wait_for_socket(int socket, short events, Duration timeout);

}  // namespace tc::pg
