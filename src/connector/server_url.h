// scheme://user:password@host:port/path?key=value, for servers whose clients read no URL themselves.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tc {

/// `what()` follows the name of the URL's key, and quotes nothing of the URL.
using UrlProblem = std::invalid_argument;

/// All parts are unescaped.
struct ServerUrl {
  std::string user;
  std::string password;
  /// Without brackets.
  std::string host;
  std::optional<std::uint16_t> port;
  /// Can be empty.
  std::string path;
  std::vector<std::pair<std::string, std::string>> parameters;

  /// `example` is a right URL, and gives the scheme. Throws UrlProblem.
  [[nodiscard]] static ServerUrl parse(std::string_view text, std::string_view example);
  [[nodiscard]] static UrlProblem unlike(std::string_view example);
  /// The value of a `timeout` parameter. Throws UrlProblem.
  [[nodiscard]] static std::chrono::seconds timeout(std::string_view value);
};

}  // namespace tc
