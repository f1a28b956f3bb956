#include "clients/postgres/connection.h"

#include <fcntl.h>
#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

#include <format>

namespace tc::pg {
namespace {

/// Each costs the server memory. Statements past the limit are planned at each use.
constexpr std::size_t kMostPreparedStatements = 4000;

// With lc_monetary pinned on both sides, money keeps its stored integer, as it does in a base backup.
constexpr std::string_view kPinnedSettings =
    "SET search_path = ''; SET standard_conforming_strings = on; SET quote_all_identifiers = off;"
    "SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = "
    "3;"
    "SET bytea_output = hex; SET lc_monetary = 'C'; SET array_nulls = on; SET xmloption = content;"
    "SET row_security = off; SET jit = off; SET client_min_messages = error;"
    "SET default_transaction_isolation = 'read committed'; SET statement_timeout = 0; SET lock_timeout = 0;"
    "SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;";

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

Connection::Connection(const Endpoint& endpoint, const std::stop_token& stop, Protocol protocol)
    : side_(endpoint.side), handle_(connect(endpoint, protocol, stop)), message_(nullptr, PQfreemem) {
  if (server_version() < 140000) {
    throw Error(ErrorKind::needs_operator,
                std::format("The {} is PostgreSQL {}.", side_, server_version() / 10000),
                "Use PostgreSQL 14 or later.");
  }
  socket_.reset(::fcntl(PQsocket(handle_.get()), F_DUPFD_CLOEXEC, 0));
  watch(stop);
  patience_ = 30s;
  run(std::format("{}{}", kPinnedSettings, server_version() >= 170000 ? "SET transaction_timeout = 0" : ""));
  patience_.reset();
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

std::string Connection::database_identity() {
  return run("SELECT concat_ws(' ', pg_postmaster_start_time(), current_database()) AS id")
      .front()
      .text("id");
}

Result Connection::run(const std::string& sql, Rows rows) {
  drain();
  require(PQsendQuery(handle_.get(), sql.c_str()) != 0);
  return finish(rows);
}

Result Connection::query(const std::string& sql, const std::vector<std::string>& parameters) {
  drain();
  const auto values =
      parameters | std::views::transform(&std::string::c_str) | std::ranges::to<std::vector>();
  require(PQsendQueryParams(handle_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                            values.data(), nullptr, nullptr, 0) != 0);
  return finish(Rows::none);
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
      return result.check(side_, Rows::users);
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
  last.check(side_, rows);
  return last;
}

void Connection::enqueue(const std::string& sql, std::span<const Parameter> parameters, OnResult on_result) {
  require(PQenterPipelineMode(handle_.get()) != 0);
  const auto [values, lengths, formats] = ParameterArrays(parameters);
  const std::string name = prepared(sql, on_result);
  require(PQsendQueryPrepared(handle_.get(), name.c_str(), static_cast<int>(values.size()), values.data(),
                              lengths.data(), formats.data(), 0) != 0);
  awaited_.push_back(std::move(on_result));
  // The server works on a large statement while the caller makes the next.
  if (std::ranges::any_of(lengths, [](int length) { return length > 4096; })) flush();
}

void Connection::enqueue(const std::string& sql) {
  enqueue(sql, {}, [this](const Result& result) { result.check(side_, Rows::none); });
}

std::string Connection::prepared(const std::string& sql, const OnResult& on_result) {
  if (const auto known = statements_.find(sql); known != statements_.end()) return known->second;
  std::string name;
  if (statements_.size() < kMostPreparedStatements) {
    name = statements_[sql] = std::format("s{}", statements_.size());
  }
  require(PQsendPrepare(handle_.get(), name.c_str(), sql.c_str(), 0, nullptr) != 0);
  // Only a failure to prepare is of interest to the caller.
  awaited_.emplace_back([on_result](const Result& result) {
    if (result.failed()) on_result(result);
  });
  return name;
}

void Connection::drain() {
  if (awaited_.empty()) return;
  require(PQpipelineSync(handle_.get()) != 0);
  for (; !awaited_.empty(); awaited_.pop_front()) {
    const Result result(next_result());
    if (stop_.stop_requested()) throw Stopped();
    awaited_.front()(result);
    require(next_result() == nullptr);
  }
  const Result sync(next_result());
  sync.check(side_, Rows::users);
  require(PQexitPipelineMode(handle_.get()) != 0);
}

void Connection::copy_write(std::string_view bytes) {
  require(PQputCopyData(handle_.get(), bytes.data(), static_cast<int>(bytes.size())) == 1);
}

void Connection::flush() { require(PQflush(handle_.get()) == 0); }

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
  for (; read == Read::nothing_yet; read = copy_poll(message)) wait_and_receive();
  return read == Read::message;
}

bool Connection::wait_readable(Duration timeout) const {
  return wait_for_socket(socket_.get(), POLLIN, timeout);
}

void Connection::receive() { require(PQconsumeInput(handle_.get()) != 0); }

void Connection::wait_and_receive() {
  while (!wait_readable(patience_.value_or(1h))) {
    if (patience_) throw connection_lost(side_, "the server did not answer in time.");
  }
  receive();
}

PGresult* Connection::next_result() {
  while (PQisBusy(handle_.get()) != 0) wait_and_receive();
  return PQgetResult(handle_.get());
}

void Connection::require(bool succeeded) const {
  if (succeeded) return;
  if (stop_.stop_requested()) throw Stopped();
  // libpq's text may include the last "ERROR:  " of the server, which can quote a row.
  const std::string_view message = PQerrorMessage(handle_.get());
  throw connection_lost(side_, message.contains(":  ") ? "the server ended the session." : message);
}

}  // namespace tc::pg
