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

/// Has the server end a long statement when we are gone. Not every platform can.
constexpr std::string_view kNoticeDepartureSetting =
    "DO $$ BEGIN SET client_connection_check_interval = '1s'; "
    "EXCEPTION WHEN invalid_parameter_value THEN END $$;";

/// Once glibc has freed a block of this size, it keeps twice as much. Else the server gives memory back to
/// the kernel after each wide row, which can double its work.
constexpr std::string_view kKeepMemorySetting = "SELECT octet_length(repeat(repeat(' ', 2048), 1024));";

/// An expression that is equal for two connections only if they reach the same database of the same running
/// server.
constexpr std::string_view kDatabaseIdentity =
    "concat_ws(' ', pg_postmaster_start_time(), current_database())";

struct Query {
  std::string sql;
  std::vector<std::string> parameters;
};

struct Parameter {
  std::string bytes;
  bool is_binary = false;
};

/// A session whose settings make the text of values and names the same on every server. Use it from one
/// thread at a time. Triggering the stop token breaks the connection, and calls then throw Stopped.
/// After an error from anything but `run` or a query, it is of no more use.
///
/// A proxy that has forgotten a connection still answers TCP's keepalives. So after some silence a second
/// connection asks the server whether the session is at work, and if it is not, this one counts as lost.
class Connection {
 public:
  /// `settings` are further statements to begin with, each ending in a semicolon.
  Connection(const Endpoint& endpoint, const std::stop_token& stop, std::string_view settings = {},
             Protocol protocol = Protocol::sql);
  /// After a failure or a stop, the server may not learn of the end. The next connection to it sees to that.
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Replaces the stop token.
  void watch(const std::stop_token& stop);
  /// Gives up on a server that stays silent for this long when an answer is due, even if it is at work.
  void set_patience(Duration patience) { patience_ = patience; }

  [[nodiscard]] const std::string& side() const { return endpoint_.side; }
  /// Such as 180006.
  [[nodiscard]] int server_version() const;
  [[nodiscard]] std::string server_encoding() const;
  [[nodiscard]] std::string role() const;
  [[nodiscard]] Oid backend_pid() const;

  /// Runs one or more statements, and returns the last result. The last one may start a COPY.
  Result run(const std::string& sql, Rows rows = Rows::none);
  Result query(const std::string& sql, const std::vector<std::string>& parameters);
  /// In one round trip, together with what is enqueued. They are prepared for reuse.
  std::vector<Result> query_all(const std::vector<Query>& queries);
  /// The shortest time that the server has taken to answer.
  [[nodiscard]] Duration round_trip() const { return round_trip_; }
  /// For a query of one column over users' rows. Passes on each value as it arrives, in binary form, or
  /// nothing for a null. Like `query`, it leaves the connection usable if the statement fails.
  void query_each(const std::string& sql, std::span<const Parameter> parameters,
                  const std::function<void(std::optional<std::string_view>)>& on_value);

  using OnResult = std::function<void(Result)>;
  /// Sends a statement without waiting for it, and prepares it for reuse. `on_result` gets the unchecked
  /// result during a later `drain`, `run` or `query`.
  void enqueue(const std::string& sql, std::span<const Parameter> parameters, OnResult on_result);
  /// Keeps one statement back to go with the next request of any kind, which fails if it does.
  void defer(std::string sql) { deferred_.push_back(std::move(sql)); }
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
  /// A server that has nothing to send must be asked for a reply at least every 10 s.
  [[nodiscard]] bool wait_readable(Duration timeout);
  /// Takes in what the server has sent, without waiting.
  void receive();

 private:
  /// How long no byte has moved, and what the server has said of that.
  struct Silence {
    Duration length{};
    Duration looked_at{};
    std::optional<std::string> idleness;
    int unsent_bytes = 0;
  };

  void end_abandoned_sessions();
  [[nodiscard]] bool wait_for(short events, Duration timeout, Silence& silence) const;
  [[nodiscard]] bool is_forgotten(Silence& silence) const;
  /// Nothing while the session is at work, or if that cannot be told. Else a text that stays the same for as
  /// long as nothing reaches it.
  [[nodiscard]] std::optional<std::string> idleness() const;
  void wait_and_receive();
  void widen_input();
  [[nodiscard]] pg_result* next_result();
  void require(bool succeeded) const;
  void enqueue_deferred();
  void take_awaited();
  [[nodiscard]] std::string prepared(const std::string& sql, const OnResult& on_result);

  Endpoint endpoint_;
  Handle handle_;
  /// A duplicate, as libpq may close its own at any call.
  FileDescriptor socket_;
  std::stop_token stop_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  std::optional<Duration> patience_;
  /// A condition on pg_stat_activity.
  std::string session_;
  /// A pooler gives the session to its next client.
  bool is_pooled_ = false;
  Silence silence_;
  Duration round_trip_ = Duration::max();
  /// About the size of libpq's buffer.
  int input_bytes_ = 16 * 1024;
  std::size_t unflushed_bytes_ = 0;
  std::deque<OnResult> awaited_;
  std::vector<std::string> deferred_;
  std::unordered_map<std::string, std::string> statements_;
  std::size_t statement_count_ = 0;
  std::size_t prepared_bytes_ = 0;
  std::unique_ptr<char, void (*)(void*)> message_;
};

}  // namespace tc::pg
