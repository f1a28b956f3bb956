#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

#include "clients/postgres/connect.h"
#include "clients/postgres/result.h"
#include "io/file_descriptor.h"

namespace tc::pg {

struct Parameter {
  std::string bytes;
  bool is_binary = false;
};

/// A session whose settings make the text of values and names the same on every server. Use it from one
/// thread at a time. Triggering the stop token breaks the connection, and calls then throw Stopped.
/// After an error from anything but `run` or a query, it is of no more use.
class Connection {
 public:
  Connection(const Endpoint& endpoint, const std::stop_token& stop, Protocol protocol = Protocol::sql);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Replaces the stop token.
  void watch(const std::stop_token& stop);
  /// Gives up on a server that stays silent for this long when an answer is due.
  void set_patience(Duration patience) { patience_ = patience; }

  [[nodiscard]] const std::string& side() const { return side_; }
  /// Such as 180006.
  [[nodiscard]] int server_version() const;
  [[nodiscard]] std::string server_encoding() const;
  [[nodiscard]] std::string role() const;
  [[nodiscard]] Oid backend_pid() const;
  /// Equal for two connections only if they reach the same database of the same running server.
  [[nodiscard]] std::string database_identity();

  /// Runs one or more statements, and returns the last result. The last one may start a COPY.
  Result run(const std::string& sql, Rows rows = Rows::none);
  Result query(const std::string& sql, const std::vector<std::string>& parameters);
  /// For a query of one column over users' rows. Passes on each value as it arrives, in binary form, or
  /// nothing for a null. Like `query`, it leaves the connection usable if the statement fails.
  void query_each(const std::string& sql, std::span<const Parameter> parameters,
                  const std::function<void(std::optional<std::string_view>)>& on_value);

  using OnResult = std::function<void(const Result&)>;
  /// Sends a statement without waiting for it, and prepares it for reuse. `on_result` gets the unchecked
  /// result during a later `drain`, `run` or `query`.
  void enqueue(const std::string& sql, std::span<const Parameter> parameters, OnResult on_result);
  /// For a statement with no parameters whose result need only succeed.
  void enqueue(const std::string& sql);
  void drain();

  void copy_write(std::string_view bytes);
  /// Sends at once what has been buffered.
  void flush();
  /// Ends our side of a COPY. `finish` must follow, once the server's side is read to its end.
  void copy_end();
  enum class Read : std::uint8_t { message, nothing_yet, end };
  /// Takes a COPY message that has already been received. It stays valid until the next call.
  [[nodiscard]] Read copy_poll(std::string_view& message);
  /// Waits for the next COPY message. False at the end of the COPY, when `finish` must follow.
  [[nodiscard]] bool copy_read(std::string_view& message);
  /// Waits for the last result of the statements under way.
  Result finish(Rows rows);

  /// Waits for the server to send more. Unlike all else, it may overlap with calls on another thread.
  [[nodiscard]] bool wait_readable(Duration timeout) const;
  /// Takes in what the server has sent, without waiting.
  void receive();

 private:
  void wait_and_receive();
  [[nodiscard]] pg_result* next_result();
  void require(bool succeeded) const;
  [[nodiscard]] std::string prepared(const std::string& sql, const OnResult& on_result);

  std::string side_;
  Handle handle_;
  /// A duplicate, as libpq may close its own at any call.
  FileDescriptor socket_;
  std::stop_token stop_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  std::optional<Duration> patience_;
  std::deque<OnResult> awaited_;
  std::unordered_map<std::string, std::string> statements_;
  std::unique_ptr<char, void (*)(void*)> message_;
};

}  // namespace tc::pg
