#pragma once

#include <azure/core/http/transport.hpp>
#include <memory>

namespace tc::azure {

/// The SDK's libcurl transport. It trusts the authorities in the file that SSL_CERT_FILE names, if that is
/// set.
[[nodiscard]] std::shared_ptr<Azure::Core::Http::HttpTransport> make_transport();

}  // namespace tc::azure
