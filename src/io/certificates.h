// Which certificate authorities TLS connections trust.
//
// OpenSSL and libcurl look for them under the prefix that they were installed in, which is not where the
// machine keeps its own and may not exist at all.
#pragma once

#include <string>

namespace tc {

/// Where the trusted authorities are. Either may be empty.
struct Authorities {
  std::string file;    ///< PEM certificates, one after another.
  std::string folder;  ///< PEM files, named by `openssl rehash`.
};

/// Points SSL_CERT_FILE and SSL_CERT_DIR at the machine's authorities, unless either is set already.
/// Call it before any thread starts, as it changes the environment.
void use_system_certificates();

/// What SSL_CERT_FILE and SSL_CERT_DIR name. OpenSSL reads them by itself, but libcurl has to be told.
[[nodiscard]] Authorities trusted_authorities();

}  // namespace tc
