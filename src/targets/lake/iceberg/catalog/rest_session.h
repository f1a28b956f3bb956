#pragma once

#include <mutex>
#include <string>

#include "io/clock.h"
#include "targets/lake/iceberg/catalog/catalog.h"
#include "targets/lake/iceberg/catalog/http.h"

namespace tc::lake {

/// Signs in to a REST catalog, reads its settings, and carries requests to it. Safe on any thread.
class RestSession {
 public:
  /// `options` must outlive it.
  RestSession(const CatalogOptions& options, const std::stop_token& stop) : options_(options), http_(stop) {}

  /// The URL of the list of namespaces.
  [[nodiscard]] std::string namespaces_url();
  [[nodiscard]] std::string namespace_url(const std::vector<std::string>& levels);

  /// A GET if `body` is null. Otherwise a POST, which is repeated only if its token was refused.
  [[nodiscard]] http::Reply send(const std::string& url, const Json& body = {});

  /// The error for a reply that is no success. `action` follows "did not", as in "load a.b".
  [[nodiscard]] Error refusal(const http::Reply& reply, const std::string& action) const;
  /// The object in a successful reply. Throws for any other.
  [[nodiscard]] Json content(const http::Reply& reply, const std::string& action) const;

 private:
  void configure();
  /// Signs in again if the token is near its end, or is the `refused` one.
  std::string token(const std::string& refused = "");
  void sign_in();

  const CatalogOptions& options_;
  http::Client http_;

  std::mutex settings_mutex_;
  std::string namespaces_url_;
  std::string separator_;

  std::mutex token_mutex_;
  std::string token_ = options_.token;
  Clock::time_point renew_at_;
};

/// The string at a JSON pointer, or nothing.
[[nodiscard]] std::string text_at(const Json& json, const std::string& pointer);

}  // namespace tc::lake
