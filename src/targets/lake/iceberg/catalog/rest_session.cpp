#include "targets/lake/iceberg/catalog/rest_session.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <format>

#include "targets/lake/damage.h"

namespace tc::lake {
namespace {

constexpr std::size_t kLongestQuote = 400;
constexpr Duration kLongestTokenUse = 24h;

Json parsed(const http::Reply& reply) { return parse_bounded_json(reply.body); }

bool is_token_refused(const http::Reply& reply) { return reply.status == 401 || reply.status == 419; }

bool may_pass(const http::Reply& reply) {
  return reply.status == 408 || reply.status == 429 || (reply.status >= 500 && reply.status != 501);
}

/// The status and the server's own words, which may repeat what it was sent.
std::string described(const http::Reply& reply) {
  const std::string& secret = reply.secret;
  const Json body = parsed(reply);
  std::string words = text_at(body, "/error/message");
  if (words.empty()) words = text_at(body, "/error_description");
  if (words.empty()) words = text_at(body, "/error");
  if (!secret.empty()) absl::StrReplaceAll({{secret, "***"}, {http::percent_encoded(secret), "***"}}, &words);
  absl::RemoveExtraAsciiWhitespace(&words);
  if (words.size() > kLongestQuote) {
    const std::size_t space = words.rfind(' ', kLongestQuote);
    words.resize(space == std::string::npos ? 0 : space);
  }
  words.erase(words.find_last_not_of('.') + 1);
  return std::format("HTTP {}{}{}", reply.status, words.empty() ? "" : ", ", words);
}

/// Some servers give it as a number, and some as text.
Duration lifetime(const Json& grant) {
  const Json given = grant.value("expires_in", Json());
  double seconds = 0;
  if (!absl::SimpleAtod(given.is_string() ? given.get<std::string>() : given.dump(), &seconds))
    return kLongestTokenUse;
  const std::chrono::duration<double> time(seconds);
  return seconds >= 0 && time < kLongestTokenUse ? std::chrono::duration_cast<Duration>(time)
                                                 : kLongestTokenUse;
}

}  // namespace

std::string text_at(const Json& json, const std::string& pointer) {
  const Json::json_pointer path(pointer);
  return json.contains(path) && json.at(path).is_string() ? json.at(path).get<std::string>() : "";
}

std::string RestSession::namespaces_url() {
  const std::scoped_lock lock(settings_mutex_);
  if (namespaces_url_.empty()) configure();
  return namespaces_url_;
}

std::string RestSession::namespace_url(const std::vector<std::string>& levels) {
  const std::string list = namespaces_url();
  return list + '/' + absl::StrJoin(levels, separator_, [](std::string* url, const std::string& level) {
           url->append(http::percent_encoded(level));
         });
}

void RestSession::configure() {
  const std::string query =
      options_.warehouse.empty() ? "" : "?warehouse=" + http::percent_encoded(options_.warehouse);
  const http::Reply reply = send(options_.uri + "/v1/config" + query);
  const Json config = parsed(reply);
  if (may_pass(reply) || is_token_refused(reply) || reply.status == 403)
    throw refusal(reply, "give its settings");
  if (!reply.is_ok() || !(config.contains("defaults") || config.contains("overrides"))) {
    throw Error(ErrorKind::needs_operator,
                std::format("{}/v1/config does not give a REST catalog's settings: {}.", options_.uri,
                            described(reply)),
                "Check target.catalog.uri, which ends before /v1, and target.catalog.warehouse.");
  }
  const auto setting = [&](const std::string& key, const std::string& ours, const std::string& fallback) {
    for (const std::string& value :
         {text_at(config, "/overrides/" + key), ours, text_at(config, "/defaults/" + key)}) {
      if (!value.empty()) return value;
    }
    return fallback;
  };
  // The prefix and the separator come encoded.
  separator_ = setting("namespace-separator", "", "%1F");
  std::string url = setting("uri", options_.uri, "");
  url.erase(url.find_last_not_of('/') + 1);
  url += "/v1/";
  const std::string prefix = setting("prefix", "", "");
  for (const std::string_view part : absl::StrSplit(prefix, '/', absl::SkipEmpty())) url.append(part) += '/';
  namespaces_url_ = url + "namespaces";
}

http::Reply RestSession::send(const std::string& url, const Json& body) {
  const auto send_with = [&](const std::string& bearer) {
    http::Request request{.url = url, .headers = {"Accept: application/json"}};
    if (!bearer.empty()) request.headers.push_back("Authorization: Bearer " + bearer);
    if (!body.is_null()) {
      request.headers.emplace_back("Content-Type: application/json");
      request.body = body.dump();
      request.is_sent_once = true;
    }
    http::Reply answer = http_.send(request, "the catalog at " + options_.uri);
    answer.secret = bearer;
    return answer;
  };
  const std::string bearer = token();
  http::Reply reply = send_with(bearer);
  if (is_token_refused(reply) && !options_.credential.empty()) return send_with(token(bearer));
  return reply;
}

std::string RestSession::token(const std::string& refused) {
  const std::scoped_lock lock(token_mutex_);
  if (!options_.credential.empty() && (token_ == refused || Clock::now() >= renew_at_)) sign_in();
  return token_;
}

void RestSession::sign_in() {
  const std::size_t colon = options_.credential.find(':');
  const std::string secret = options_.credential.substr(colon + 1);
  std::string form = "grant_type=client_credentials&client_secret=" + http::percent_encoded(secret);
  if (colon > 0) form += "&client_id=" + http::percent_encoded(options_.credential.substr(0, colon));
  if (!options_.scope.empty()) form += "&scope=" + http::percent_encoded(options_.scope);

  const Clock::time_point asked = Clock::now();
  const std::string server = "the token service at " + options_.token_uri;
  http::Reply reply = http_.send({.url = options_.token_uri, .body = form}, server);
  reply.secret = secret;
  const Json grant = parsed(reply);
  const std::string granted = text_at(grant, "/access_token");
  if (!reply.is_ok() || granted.empty() || !std::ranges::all_of(granted, absl::ascii_isgraph)) {
    const std::string cause = std::format("No token came from {}: {}.", server, described(reply));
    if (may_pass(reply))
      throw Error(ErrorKind::transient, cause, "If this lasts, look at that service's log.");
    throw Error(ErrorKind::needs_operator, cause,
                "Check credential, token_uri and scope under target.catalog.");
  }
  token_ = granted;
  renew_at_ = asked + lifetime(grant) / 10 * 9;
}

Error RestSession::refusal(const http::Reply& reply, const std::string& action) const {
  const std::string cause =
      std::format("The catalog at {} did not {}: {}.", options_.uri, action, described(reply));
  if (is_token_refused(reply)) {
    return {ErrorKind::needs_operator, cause,
            options_.credential.empty()
                ? "Give a valid target.catalog.token, or a credential, with which tokens are renewed."
                : "Check that token_uri and scope under target.catalog are those for this catalog."};
  }
  if (reply.status == 403) {
    return {ErrorKind::needs_operator, cause,
            "Let the pipeline's principal read and create namespaces, and read, create and update tables."};
  }
  if (may_pass(reply) || reply.is_ok() || reply.status == 404)
    return {ErrorKind::transient, cause, "If this lasts, look at the catalog's log."};
  return {ErrorKind::needs_operator, cause,
          "Check that the catalog allows this name, location and format_version. Its log may say more."};
}

Json RestSession::content(const http::Reply& reply, const std::string& action) const {
  Json body = parsed(reply);
  if (!reply.is_ok() || !body.is_object()) throw refusal(reply, action);
  return body;
}

}  // namespace tc::lake
