#include "sources/db2/live/url.h"

#include <format>

#include "connector/server_url.h"

namespace tc::db2 {
namespace {

void read_url_parameter(std::string_view key, const std::string& value, Url& url) {
  if (key == "timeout") {
    url.timeout = ServerUrl::timeout(value);
  } else if (key == "certificate") {
    url.certificate = value;
  } else if (key != "tls") {
    throw UrlProblem("has a parameter other than `tls`, `certificate` and `timeout`");
  } else if (value == "on" || value == "off") {
    url.is_tls = value == "on";
  } else {
    throw UrlProblem("has a `tls` other than `on` and `off`");
  }
}

Url read_url(std::string_view text) {
  constexpr std::string_view kExample = "db2://user@host:50000/database";
  const ServerUrl parts = ServerUrl::parse(text, kExample);
  Url url{.host = parts.host, .database = parts.path, .user = parts.user, .password = parts.password};
  url.port = parts.port.value_or(url.port);
  for (const auto& [key, value] : parts.parameters) read_url_parameter(key, value, url);
  // These would end a part of the connection string.
  if ((url.database + url.certificate).contains(';') || (url.database.empty() && (parts.port || url.is_tls)))
    throw ServerUrl::unlike(kExample);
  if (!url.certificate.empty() && !url.is_tls) throw UrlProblem("has a `certificate` without `tls=on`");
  return url;
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) try {
  return read_url(text);
} catch (const UrlProblem&) {
  return std::nullopt;
}

std::string Url::place() const {
  return database.empty() ? host : std::format("{}:{}/{}", host, port, database);
}

std::string url_problem(std::string_view url) try {
  read_url(url);
  return {};
} catch (const UrlProblem& problem) {
  return problem.what();
}

}  // namespace tc::db2
