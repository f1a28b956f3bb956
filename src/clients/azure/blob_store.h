#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "io/object_store.h"

namespace tc::azure {

enum class Auth : std::uint8_t { service_principal, managed_identity, account_key };

struct Account {
  std::string name;
  std::string container;
  /// The blob service's URL.
  std::string endpoint;
  Auth auth = Auth::service_principal;
  std::string account_key;
  /// For a managed identity it picks one that is user-assigned.
  std::string client_id;
  std::string client_secret;
  std::string tenant_id;
};

/// One container, through the Blob API alone, which also serves a hierarchical namespace. Its calls throw
/// Stopped once `stop` is triggered.
[[nodiscard]] std::unique_ptr<ObjectStore> make_blob_store(const Account& account,
                                                           const std::stop_token& stop);

}  // namespace tc::azure
