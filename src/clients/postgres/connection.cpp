#include "clients/postgres/connection.h"

#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <libpq-fe.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <format>
#include <map>
#include <mutex>
#include <set>

#include "model/bytes.h"

namespace tc::pg {
namespace {

/// Of the server's memory. Statements past the limit are planned at each use.
constexpr std::size_t kMostPreparedBytes = 320 * kMiB;
/// libpq moves all that it could not send, after each try.
constexpr std::size_t kLargestCopyMessageBytes = kMiB;
constexpr int kWidestInputBytes = 256 * kKiB;

/// A silent session is looked at after this long, and if it seems idle, once more soon after.
constexpr Duration kFirstLook = 12s;
constexpr Duration kSecondLook = 3s;
constexpr Duration kLongestIdleSilence = kFirstLook + kSecondLook;

// With lc_monetary pinned on both sides, money keeps its stored integer, as it does in a base backup.
constexpr std::string_view kPinnedSettings =
    "SET search_path = ''; SET standard_conforming_strings = on; SET quote_all_identifiers = off;"
    "SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = "
    "3;"
    "SET bytea_output = hex; SET lc_monetary = 'C'; SET array_nulls = on; SET xmloption = content;"
    "SET row_security = off; SET jit = off; SET client_min_messages = error;"
    "SET default_transaction_isolation = 'read committed'; SET statement_timeout = 0; SET lock_timeout = 0;"
    "SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;"
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;";

constexpr std::string_view kNameSession =
    "SELECT pg_backend_pid() AS pid, format('pid = %s AND backend_start <= %L AND pg_postmaster_start_time() "
    "= %L', "
    "pg_backend_pid(), now(), pg_postmaster_start_time()) AS session";

/// About what PostgreSQL 18 keeps for a statement and its plan.
std::size_t server_bytes(const std::string& sql) { return (12 * kKiB) + (48 * sql.size()); }

/// Sessions that may still hold locks, a snapshot or a slot, by URL.
struct Abandoned {
  std::mutex mutex;
  std::map<std::string, std::set<std::string>> sessions;
} abandoned;

/// Parameters as libpq takes them. Points into them.
struct ParameterArrays {
  explicit ParameterArrays(std::span<const Parameter> parameters) {
    for (const Parameter& parameter : parameters) {
      values.push_back(parameter.bytes.c_str());
      lengths.push_back(static_cast<int>(parameter.bytes.size()));
      formats.push_back(parameter.is_binary ? 1 : 0);
    }
  }

  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> formats;
};

}  // namespace

Connection::Connection(const Endpoint& endpoint, const std::stop_token& stop, std::string_view settings,
                       Protocol protocol)
    : endpoint_(endpoint), handle_(connect(endpoint, protocol, stop)), message_(nullptr, PQfreemem) {
  if (server_version() < 140000) {
    throw Error(ErrorKind::needs_operator,
                std::format("The {} is PostgreSQL {}.", side(), server_version() / 10000),
                "Use PostgreSQL 14 or later.");
  }
  socket_.reset(::fcntl(PQsocket(handle_.get()), F_DUPFD_CLOEXEC, 0));
  watch(stop);
  require(PQsetnonblocking(handle_.get(), 1) == 0);
  patience_ = kLongestIdleSilence;
  const Result named = run(std::format("{}{}{}{}", kPinnedSettings,
                                       server_version() >= 170000 ? "SET transaction_timeout = 0;" : "",
                                       settings, kNameSession));
  session_ = named.front().text("session");
  is_pooled_ = named.front().oid("pid") != backend_pid();
  end_abandoned_sessions();
  patience_.reset();
}

Connection::~Connection() {
  const bool is_orderly = std::uncaught_exceptions() == 0 && !stop_.stop_requested() &&
                          PQtransactionStatus(handle_.get()) == PQTRANS_IDLE;
  if (is_orderly || is_pooled_) return;
  const std::scoped_lock lock(abandoned.mutex);
  abandoned.sessions[endpoint_.url].insert(session_);
}

void Connection::end_abandoned_sessions() {
  std::unique_lock lock(abandoned.mutex);
  const std::set<std::string> sessions = abandoned.sessions[endpoint_.url];
  lock.unlock();
  if (sessions.empty()) return;
  try {
    run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE " + absl::StrJoin(sessions, " OR "));
  } catch (const ServerError& error) {
    if (error.sqlstate() != sqlstate::kInsufficientPrivilege) throw;
  }
  lock.lock();
  for (const std::string& session : sessions) abandoned.sessions[endpoint_.url].erase(session);
}

void Connection::watch(const std::stop_token& stop) {
  stop_ = stop;
  on_stop_.emplace(stop, [socket = socket_.get()] { ::shutdown(socket, SHUT_RDWR); });
}

int Connection::server_version() const { return PQserverVersion(handle_.get()); }

std::string Connection::server_encoding() const {
  return PQparameterStatus(handle_.get(), "server_encoding");
}

std::string Connection::role() const { return PQparameterStatus(handle_.get(), "session_authorization"); }

Oid Connection::backend_pid() const { return static_cast<Oid>(PQbackendPID(handle_.get())); }

Result Connection::run(const std::string& sql, Rows rows) {
  take_awaited();
  const auto start = Clock::now();
  defer(sql);
  require(PQsendQuery(handle_.get(), absl::StrJoin(std::exchange(deferred_, {}), ";").c_str()) != 0);
  Result result = finish(rows);
  round_trip_ = std::min<Duration>(round_trip_, Clock::now() - start);
  return result;
}

Result Connection::query(const std::string& sql, const std::vector<std::string>& parameters) {
  if (!deferred_.empty()) return std::move(query_all({{.sql = sql, .parameters = parameters}}).front());
  drain();
  const auto values =
      parameters | std::views::transform(&std::string::c_str) | std::ranges::to<std::vector>();
  require(PQsendQueryParams(handle_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                            values.data(), nullptr, nullptr, 0) != 0);
  return finish(Rows::none);
}

std::vector<Result> Connection::query_all(const std::vector<Query>& queries) {
  // They outlive this call if an enqueued statement has failed.
  const auto results = std::make_shared<std::vector<Result>>();
  for (const Query& each : queries) {
    std::vector<Parameter> parameters;
    parameters.reserve(each.parameters.size());
    for (const std::string& text : each.parameters) parameters.push_back({.bytes = text});
    enqueue(each.sql, parameters, [results](Result result) { results->push_back(std::move(result)); });
  }
  drain();
  for (const Result& result : *results) result.check(side(), Rows::none);
  return std::move(*results);
}

void Connection::query_each(const std::string& sql, std::span<const Parameter> parameters,
                            const std::function<void(std::optional<std::string_view>)>& on_value) {
  drain();
  const auto [values, lengths, formats] = ParameterArrays(parameters);
  require(PQsendQueryParams(handle_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                            values.data(), lengths.data(), formats.data(), /*resultFormat=*/1) != 0);
  require(PQsetSingleRowMode(handle_.get()) != 0);
  while (PGresult* next = next_result()) {
    const Result result(next);
    if (PQresultStatus(next) != PGRES_SINGLE_TUPLE) {
      const Result end(next_result());  // None, unless the connection was lost.
      if (stop_.stop_requested()) throw Stopped();
      return result.check(side(), Rows::users);
    }
    const std::string_view value(PQgetvalue(next, 0, 0), static_cast<std::size_t>(PQgetlength(next, 0, 0)));
    on_value(PQgetisnull(next, 0, 0) != 0 ? std::nullopt : std::optional(value));
  }
}

Result Connection::finish(Rows rows) {
  Result last(nullptr);
  bool failed = false;
  while (PGresult* next = next_result()) {
    const ExecStatusType status = PQresultStatus(next);
    Result result(next);
    if (!failed) last = std::move(result);
    failed = failed || status == PGRES_FATAL_ERROR;
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) break;
    if (PQstatus(handle_.get()) == CONNECTION_BAD) break;
  }
  if (failed && stop_.stop_requested()) throw Stopped();
  last.check(side(), rows);
  return last;
}

void Connection::enqueue(const std::string& sql, std::span<const Parameter> parameters, OnResult on_result) {
  enqueue_deferred();
  require(PQenterPipelineMode(handle_.get()) != 0);
  const auto [values, lengths, formats] = ParameterArrays(parameters);
  const std::string name = prepared(sql, on_result);
  require(PQsendQueryPrepared(handle_.get(), name.c_str(), static_cast<int>(values.size()), values.data(),
                              lengths.data(), formats.data(), 0) != 0);
  awaited_.push_back(std::move(on_result));
  // The server works on a large statement while the caller makes the next.
  for (const Parameter& parameter : parameters) unflushed_bytes_ += parameter.bytes.size();
  if (unflushed_bytes_ > 4096) flush();
}

void Connection::enqueue_deferred() {
  for (const std::string& sql : std::exchange(deferred_, {})) {
    require(PQenterPipelineMode(handle_.get()) != 0);
    require(PQsendQueryParams(handle_.get(), sql.c_str(), 0, nullptr, nullptr, nullptr, nullptr, 0) != 0);
    awaited_.emplace_back([this](const Result& result) { result.check(side(), Rows::none); });
  }
}

std::string Connection::prepared(const std::string& sql, const OnResult& on_result) {
  if (const auto known = statements_.find(sql); known != statements_.end()) return known->second;
  std::string name;
  const std::string* kept = nullptr;
  if (prepared_bytes_ + server_bytes(sql) <= kMostPreparedBytes) {
    name = std::format("s{}", statement_count_++);
    kept = &statements_.emplace(sql, name).first->first;
    prepared_bytes_ += server_bytes(sql);
  }
  require(PQsendPrepare(handle_.get(), name.c_str(), sql.c_str(), 0, nullptr) != 0);
  // Only a failure to prepare is of interest to the caller.
  awaited_.emplace_back([this, kept, on_result](Result result) mutable {
    if (!result.failed()) return;
    if (kept != nullptr)
      prepared_bytes_ -= server_bytes(statements_.extract(*std::exchange(kept, nullptr)).key());
    on_result(std::move(result));
  });
  return name;
}

void Connection::drain() {
  enqueue_deferred();
  take_awaited();
}

void Connection::take_awaited() {
  if (awaited_.empty()) return;
  const auto start = Clock::now();
  require(PQpipelineSync(handle_.get()) != 0);
  // The server passes over what follows a failure. Once that is read too, the connection can go on.
  std::exception_ptr failure;
  for (; !awaited_.empty(); awaited_.pop_front()) {
    Result result(next_result());
    if (stop_.stop_requested()) throw Stopped();
    try {
      awaited_.front()(std::move(result));
    } catch (const Error& error) {
      if (!failure && error.kind() == ErrorKind::transient) throw;
      if (!failure) failure = std::current_exception();
    }
    require(next_result() == nullptr);
  }
  const Result sync(next_result());
  sync.check(side(), Rows::users);
  require(PQexitPipelineMode(handle_.get()) != 0);
  round_trip_ = std::min<Duration>(round_trip_, Clock::now() - start);
  if (!failure) return;
  deferred_.clear();
  std::rethrow_exception(failure);
}

void Connection::copy_write(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kLargestCopyMessageBytes);
    require(PQputCopyData(handle_.get(), piece.data(), static_cast<int>(piece.size())) == 1);
    bytes.remove_prefix(piece.size());
    unflushed_bytes_ += piece.size();
    if (unflushed_bytes_ > 4096) flush();
  }
}

void Connection::flush() {
  unflushed_bytes_ = 0;
  Silence silence;
  while (const int state = PQflush(handle_.get())) {
    require(state > 0);
    // The server may have to be read before it reads on, which the next try does too.
    while (!wait_for(POLLIN | POLLOUT, 1s, silence)) {
    }
  }
}

void Connection::copy_end() { require(PQputCopyEnd(handle_.get(), nullptr) == 1); }

Connection::Read Connection::copy_poll(std::string_view& message) {
  message_.reset();
  char* data = nullptr;
  const int size = PQgetCopyData(handle_.get(), &data, /*async=*/1);
  message_.reset(data);
  require(size >= -1);
  if (size <= 0) return size == 0 ? Read::nothing_yet : Read::end;
  message = {data, static_cast<std::size_t>(size)};
  return Read::message;
}

bool Connection::copy_read(std::string_view& message) {
  Read read = copy_poll(message);
  for (; read == Read::nothing_yet; read = copy_poll(message)) {
    wait_and_receive();
    widen_input();
  }
  return read == Read::message;
}

// libpq reads no more at a time than its buffer holds, and doubles that when asked to read into a full one.
void Connection::widen_input() {
  int waiting = 0;
  if (input_bytes_ >= kWidestInputBytes || ::ioctl(socket_.get(), FIONREAD, &waiting) != 0 ||
      waiting < input_bytes_)
    return;
  receive();
  input_bytes_ *= 2;
}

bool Connection::wait_readable(Duration timeout) { return wait_for(POLLIN, timeout, silence_); }

bool Connection::wait_for(short events, Duration timeout, Silence& silence) const {
  if (wait_for_socket(socket_.get(), events, timeout)) {
    silence = {};
    return true;
  }
  silence.length += timeout;
  if (silence.length >= patience_.value_or(Duration::max()))
    throw connection_lost(side(), "the server did not answer in time.");
  if (is_forgotten(silence) && !wait_for_socket(socket_.get(), events, 0s))
    throw connection_lost(side(), "nothing passes through it any more.");
  return false;
}

bool Connection::is_forgotten(Silence& silence) const {
  if (patience_.value_or(Duration::max()) <= kLongestIdleSilence ||
      silence.length < silence.looked_at + (silence.idleness ? kSecondLook : kFirstLook))
    return false;
  const Silence before = silence;
  silence.looked_at = silence.length;
  silence.idleness = idleness();
  ::ioctl(socket_.get(), SIOCOUTQ, &silence.unsent_bytes);
  return silence.idleness && silence.idleness == before.idleness &&
         silence.unsent_bytes >= before.unsent_bytes;
}

std::optional<std::string> Connection::idleness() const {
  try {
    Connection other(endpoint_, stop_);
    other.set_patience(kLongestIdleSilence);
    const Result found = other.run(std::format(
        "SELECT wait_event_type = 'Client' AS waits, concat_ws(' ', state_change, query_start, (SELECT "
        "bytes_processed FROM pg_stat_progress_copy WHERE pid = a.pid)) AS progress FROM pg_stat_activity a "
        "WHERE ({}) IS NOT FALSE",
        session_));
    if (found.empty()) return "gone";
    return found.front().flag("waits") ? std::optional(found.front().text("progress")) : std::nullopt;
  } catch (const Unreachable&) {
    return "unreachable";
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Connection::receive() { require(PQconsumeInput(handle_.get()) != 0); }

void Connection::wait_and_receive() {
  while (!wait_readable(1s)) {
  }
  receive();
}

PGresult* Connection::next_result() {
  flush();
  while (PQisBusy(handle_.get()) != 0) wait_and_receive();
  return PQgetResult(handle_.get());
}

void Connection::require(bool succeeded) const {
  if (succeeded) return;
  if (stop_.stop_requested()) throw Stopped();
  // libpq's text may include the last "ERROR:  " of the server, which can quote a row.
  const std::string_view message = PQerrorMessage(handle_.get());
  throw connection_lost(side(), message.contains(":  ") ? "the server ended the session." : message);
}

}  // namespace tc::pg
