#include "clients/postgres/connect.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <format>
#include <regex>
#include <vector>

#include "clients/postgres/result.h"

namespace tc::pg {
namespace {

using Options = std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)>;

std::string option(const Options& options, std::string_view keyword) {
  for (const PQconninfoOption* at = options.get(); at != nullptr && at->keyword != nullptr; ++at) {
    if (at->keyword == keyword && at->val != nullptr) return at->val;
  }
  return {};
}

/// Lists with an entry for each host, or one for all. Those that are empty leave the URL's.
struct Hosts {
  std::string names;
  std::string addresses;
  std::string ports;

  [[nodiscard]] std::ptrdiff_t count() const {
    return 1 + std::max(std::ranges::count(names, ','), std::ranges::count(addresses, ','));
  }
};

/// The connection's hosts, with the first one last.
Hosts rotated_hosts(PGconn* connection) {
  const Options options(PQconninfo(connection), PQconninfoFree);
  const auto rotated = [&](std::string_view keyword) {
    std::vector<std::string> list = absl::StrSplit(option(options, keyword), ',');
    std::ranges::rotate(list, list.begin() + 1);
    return absl::StrJoin(list, ",");
  };
  return {.names = rotated("host"), .addresses = rotated("hostaddr"), .ports = rotated("port")};
}

Handle start(const Endpoint& endpoint, Protocol protocol, const Hosts& hosts) {
  // What comes before the URL is a default, and what comes after it overrides.
  const std::vector<std::pair<const char*, const char*>> settings{
      {"fallback_application_name", "twincommit"},
      {"keepalives_idle", "15"},
      {"keepalives_interval", "5"},
      {"keepalives_count", "3"},
      {"dbname", endpoint.url.c_str()},
      {"host", hosts.names.c_str()},
      {"hostaddr", hosts.addresses.c_str()},
      {"port", hosts.ports.c_str()},
      {"password", endpoint.password.c_str()},
      {"client_encoding", "UTF8"},
      {"replication", protocol == Protocol::replication ? "database" : "false"},
      {nullptr, nullptr}};
  const auto keys = settings | std::views::keys | std::ranges::to<std::vector>();
  const auto values = settings | std::views::values | std::ranges::to<std::vector>();
  Handle handle(PQconnectStartParams(keys.data(), values.data(), /*expand_dbname=*/1), PQfinish);
  if (!handle) throw std::bad_alloc();
  PQsetErrorVerbosity(handle.get(), PQERRORS_VERBOSE);
  PQsetNoticeProcessor(handle.get(), [](void* /*argument*/, const char* /*message*/) {}, nullptr);
  return handle;
}

Duration connect_timeout(PGconn* connection) {
  int seconds = 0;
  const bool given =
      absl::SimpleAtoi(option({PQconninfo(connection), PQconninfoFree}, "connect_timeout"), &seconds);
  return std::chrono::seconds(given && seconds > 0 ? seconds : 10);
}

[[noreturn]] void refuse(const Endpoint& endpoint, PGconn* connection, bool timed_out) {
  // A verbose message is the only place where libpq gives the SQLSTATE of a refused connection.
  static const std::regex code_pattern(R"(:  ([0-9A-Z]{5}): )");
  static const std::regex location_pattern(R"(LOCATION:  [^\n]*)");
  static const std::regex setting_pattern(
      "certificate|private key|does not support SSL|weak sslmode|invalid .*value|channel binding|could not "
      "match|"
      "service .*not found|authentication method requirement");
  std::string message = std::regex_replace(PQerrorMessage(connection), location_pattern, "");
  // It has the errors of all hosts, with TLS and without. The last is the one that ended the search.
  std::string code;
  for (std::sregex_iterator at(message.begin(), message.end(), code_pattern), end; at != end; ++at)
    code = at->str(1);
  const bool is_setting = code.empty() && std::regex_search(message, setting_pattern);
  message =
      timed_out && code.empty() && !is_setting ? "the server did not answer in time." : one_line(message);
  const std::string cause = std::format("Cannot connect to the {}: {}", endpoint.side, message);

  if (code == "28P01" || PQconnectionNeedsPassword(connection) != 0) {
    throw Error(
        ErrorKind::needs_operator, cause,
        std::format("Give the role's password in {}.password, PGPASSWORD or ~/.pgpass.", endpoint.side));
  }
  if (code.starts_with("28") || code == sqlstate::kInsufficientPrivilege) {
    throw Error(
        ErrorKind::needs_operator, cause,
        std::format("Check the role in {}.url, its rights, and the server's pg_hba.conf.", endpoint.side));
  }
  if (code == "55000") throw Error(ErrorKind::transient, cause, "Let the database take connections again.");
  if (code == "53300")
    throw Error(ErrorKind::transient, cause,
                "End other sessions, or raise the limit of the server, database or role.");
  if (is_setting || (!code.empty() && !is_transient(code))) {
    throw Error(ErrorKind::needs_operator, cause, std::format("Correct {}.url.", endpoint.side));
  }
  const std::string fix =
      std::format("Check that the server is up, and the host and port in {}.url.", endpoint.side);
  if (!code.empty() || message.contains("could not translate host name"))
    throw Error(ErrorKind::transient, cause, fix);
  throw Unreachable(ErrorKind::transient, cause, fix);
}

/// False if a host took the connection and then did not answer. libpq would not go on from that one.
bool complete(const Endpoint& endpoint, PGconn* connection, const std::stop_token& stop) {
  Interval patience(connect_timeout(connection));
  bool timed_out = false;
  auto state = PQstatus(connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
  while (state != PGRES_POLLING_OK) {
    if (state == PGRES_POLLING_FAILED) refuse(endpoint, connection, timed_out);
    if (stop.stop_requested()) throw Stopped();
    if (wait_for_socket(PQsocket(connection), state == PGRES_POLLING_READING ? POLLIN : POLLOUT, 50ms)) {
      state = PQconnectPoll(connection);
      patience.restart();
    } else if (patience.due()) {
      if (PQstatus(connection) != CONNECTION_STARTED) return false;
      // Failing the socket makes libpq go on to the URL's next host.
      ::shutdown(PQsocket(connection), SHUT_RDWR);
      timed_out = true;
    }
  }
  return true;
}

}  // namespace

std::string url_problem(const std::string& url) {
  const Options options(PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!options) return "is not a PostgreSQL URL or connection string, or has an unknown parameter";
  // It would be quoted as part of another setting.
  const std::regex stray(R"(;\s*(password|pwd)\s*=)", std::regex::icase);
  for (const PQconninfoOption* one = options.get(); one->keyword != nullptr; ++one) {
    if (one->val != nullptr && *one->dispchar != '*' && std::regex_search(one->val, stray))
      return "has a ; between its settings, where PostgreSQL needs a space";
  }
  // An unescaped @ or / makes part of the password a host, port or database name, which errors would quote.
  const bool spills = option(options, "host").find('@', 1) != std::string::npos ||
                      option(options, "port").find_first_not_of("0123456789,") != std::string::npos ||
                      (option(options, "dbname").contains('@') && option(options, "user").empty());
  return spills ? "has a malformed host or port, or a password with an unescaped @ or /" : "";
}

bool has_password(const std::string& url) {
  const Options options(PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  return options && !option(options, "password").empty();
}

std::string without_password(const std::string& url) {
  if (!url_problem(url).empty()) return url;
  const auto cut = [](const std::string& text, const char* pattern, const char* rest) {
    return std::regex_replace(text, std::regex(pattern), rest);
  };
  if (!url.starts_with("postgres://") && !url.starts_with("postgresql://"))
    return cut(url, R"((^|\s+)password\s*=\s*('(\\.|[^'\\])*'|(\\.|[^\s\\])*))", "");
  const std::string bare = cut(url, R"(^(\w+://[^:@/]*):[^@/]*@)", "$1@");
  return cut(cut(bare, R"(([?&])password=[^&]*&)", "$1"), R"([?&]password=[^&]*$)", "");
}

Handle connect(const Endpoint& endpoint, Protocol protocol, const std::stop_token& stop) {
  Handle handle = start(endpoint, protocol, {});
  for (int tries = 1; !complete(endpoint, handle.get(), stop); ++tries) {
    const Hosts hosts = rotated_hosts(handle.get());
    if (tries == hosts.count()) refuse(endpoint, handle.get(), /*timed_out=*/true);
    handle = start(endpoint, protocol, hosts);
  }
  PQsetErrorVerbosity(handle.get(), PQERRORS_TERSE);
  return handle;
}

bool wait_for_socket(int socket, short events, Duration timeout) {
  pollfd request{.fd = socket, .events = events, .revents = 0};
  return ::poll(&request, 1,
                static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count())) != 0;
}

}  // namespace tc::pg
