#include "cli/catalog_config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <regex>

namespace tc {
namespace {

std::optional<std::string> parse_url(const std::string& text) {
  if (!std::regex_match(text, std::regex(R"(https?://[^/?#@\s]+(/[^?#\s]*)?)"))) return std::nullopt;
  return text;
}

std::optional<std::string> parse_thrift_uri(const std::string& text) {
  std::smatch parts;
  if (!std::regex_match(text, parts, std::regex(R"((thrift://(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5}))/?)")))
    return std::nullopt;
  const int port = std::stoi(parts[2]);
  return port > 0 && port <= UINT16_MAX ? std::optional(parts.str(1)) : std::nullopt;
}

std::optional<std::string> parse_namespace(const std::string& text) {
  const std::vector<std::string> levels = absl::StrSplit(text, '.');
  const bool is_sound =
      !std::ranges::contains(levels, "") &&
      absl::StrReplaceAll(text, {{"{schema}", ""}}).find_first_of("{}") == std::string::npos;
  return is_sound ? std::optional(text) : std::nullopt;
}

std::optional<std::string> parse_token(const std::string& text) {
  const std::string token(absl::StripAsciiWhitespace(text));
  return !token.empty() && std::ranges::all_of(token, absl::ascii_isgraph) ? std::optional(token)
                                                                           : std::nullopt;
}

std::optional<std::string> parse_credential(const std::string& text) {
  const std::string credential(absl::StripAsciiWhitespace(text));
  const std::size_t colon = credential.find(':');
  return colon != std::string::npos && colon + 1 < credential.size() ? std::optional(credential)
                                                                     : std::nullopt;
}

lake::CatalogOptions read_rest(const ConfigSection& section) {
  lake::CatalogOptions options{.type = lake::CatalogType::rest};
  std::ignore = section.required_text("uri", "https://catalog.internal/api");
  section.read("uri", options.uri, parse_url,
               "a URL with no user or query, as in https://catalog.internal/api");
  options.uri.erase(options.uri.find_last_not_of('/') + 1);
  section.read("namespace", options.name_space, parse_namespace,
               R"(names joined by dots, which may have {schema}, as in "replica.{schema}")");
  options.warehouse = section.text("warehouse").value_or("");
  section.read("token", options.token, parse_token, "the token alone, without the word Bearer");
  if (!section.has("credential")) {
    section.refuse({"token_uri", "scope"}, "is used only with `credential`");
    return options;
  }
  if (section.has("token")) throw section.error("token", "is not used with `credential`", "Remove one.");
  section.read("credential", options.credential, parse_credential,
               "the client's id, a colon and its secret, as in ${CLIENT_ID}:${CLIENT_SECRET}");
  options.token_uri = options.uri + "/v1/oauth/tokens";
  section.read("token_uri", options.token_uri, parse_url,
               "a URL with no user or query, as in https://login.internal/oauth2/token");
  options.scope = section.text("scope").value_or("catalog");
  return options;
}

lake::CatalogOptions read_hive(const ConfigSection& section) {
  section.refuse({"warehouse", "token", "credential", "token_uri", "scope"}, "is for a REST catalog only");
  lake::CatalogOptions options{.type = lake::CatalogType::hive};
  std::ignore = section.required_text("uri", "thrift://hms:9083");
  section.read("uri", options.uri, parse_thrift_uri, "one host and its port, as in thrift://hms:9083");
  section.read(
      "namespace", options.name_space,
      [](const std::string& text) { return text.contains('.') ? std::nullopt : parse_namespace(text); },
      R"(a database's name, which has no dots and may have {schema}, as in "replica_{schema}")");
  return options;
}

}  // namespace

lake::CatalogOptions read_catalog(const ConfigSection& section) {
  section.allow({"type", "uri", "warehouse", "namespace", "token", "credential", "token_uri", "scope"});
  const std::string type = absl::AsciiStrToLower(section.required_text("type", "rest"));
  if (type == "rest") return read_rest(section);
  if (type == "hive") return read_hive(section);
  throw section.error("type", "is not valid", "Give one of rest, hive.");
}

}  // namespace tc
