#include "sources/sqlserver/live/url.h"

#include "connector/server_url.h"
#include "sources/sqlserver/live/server.h"

namespace tc::mssql {
namespace {

void read_parameter(std::string_view key, const std::string& value, Url& url) {
  if (key == "driver") {
    url.driver = value;
  } else if (key == "timeout") {
    url.timeout = ServerUrl::timeout(value);
  } else if (key != "encrypt") {
    throw UrlProblem("has a parameter other than `driver`, `encrypt` and `timeout`");
  } else if (value == "off") {
    url.encryption = Encryption::off;
  } else if (value == "require") {
    url.encryption = Encryption::require;
  } else if (value == "verify") {
    url.encryption = Encryption::verify;
  } else {
    throw UrlProblem("has an `encrypt` other than `require`, `verify` and `off`");
  }
}

}  // namespace

std::expected<Url, std::string> Url::parse(std::string_view text) try {
  constexpr std::string_view kExample = "sqlserver://user@host:1433/database";
  const ServerUrl parts = ServerUrl::parse(text, kExample);
  if (parts.path.empty()) throw ServerUrl::unlike(kExample);
  Url url{.user = parts.user, .password = parts.password, .host = parts.host, .database = parts.path};
  url.port = parts.port.value_or(url.port);
  for (const auto& [key, value] : parts.parameters) read_parameter(key, value, url);
  return url;
} catch (const UrlProblem& problem) {
  return std::unexpected(problem.what());
}

std::string url_problem(const std::string& url) { return Url::parse(url).error_or(""); }

}  // namespace tc::mssql
