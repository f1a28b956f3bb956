#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "clients/curl.h"

namespace tc::lake::http {

struct Request {
  std::string url;
  std::vector<std::string> headers;
  /// Makes it a POST.
  std::optional<std::string> body;
  /// Is never sent a second time, not even when a connection that was kept open turns out to be dead.
  bool is_sent_once = false;
};

struct Reply {
  long status = 0;
  std::string body;
  /// For the caller to set: what its request had that `body` may repeat, and no message may.
  std::string secret;

  [[nodiscard]] bool is_ok() const { return status / 100 == 2; }
};

[[nodiscard]] std::string percent_encoded(const std::string& text);

/// Keeps its connections open, and follows no redirects. Safe on any thread.
class Client {
 public:
  explicit Client(std::stop_token stop) : stop_(std::move(stop)) {}

  /// Throws if no whole reply comes. `server` names the other side in errors.
  [[nodiscard]] Reply send(const Request& request, const std::string& server);

 private:
  std::stop_token stop_;
  curl::Pool handles_;
};

}  // namespace tc::lake::http
