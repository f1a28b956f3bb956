#include "io/certificates.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <format>
#include <ranges>
#include <span>
#include <string_view>

namespace tc {
namespace {

constexpr const char* kFileVariable = "SSL_CERT_FILE";
constexpr const char* kFolderVariable = "SSL_CERT_DIR";

constexpr std::array kSystemFiles = {
    "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Alpine, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // RHEL, Fedora, Amazon Linux
    "/etc/pki/tls/certs/ca-bundle.crt",                   // older RHEL, Azure Linux
    "/etc/ssl/ca-bundle.pem",                             // SUSE
    "/etc/ssl/cert.pem",                                  // Alpine
};
constexpr std::array kSystemFolders = {"/etc/ssl/certs", "/etc/pki/tls/certs"};

std::string value_of(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

bool is_readable(const char* path) { return access(path, R_OK) == 0; }

void set_to_first_readable(const char* variable, std::span<const char* const> places) {
  const auto found = std::ranges::find_if(places, is_readable);
  if (found != places.end()) setenv(variable, *found, /*overwrite=*/1);
}

/// One of the authorities in a list of folders, or nothing.
std::string any_authority_in(const std::string& folders) {
  for (const auto folder : std::views::split(folders, ':')) {
    const std::string pattern = std::format("{}/????????.0", std::string_view(folder));
    glob_t found{};
    glob(pattern.c_str(), 0, nullptr, &found);
    const std::span paths(found.gl_pathv, found.gl_pathc);
    const auto readable = std::ranges::find_if(paths, is_readable);
    std::string file = readable != paths.end() ? *readable : "";
    globfree(&found);
    if (!file.empty()) return file;
  }
  return "";
}

}  // namespace

void use_system_certificates() {
  if (!value_of(kFileVariable).empty() || !value_of(kFolderVariable).empty()) return;
  set_to_first_readable(kFileVariable, kSystemFiles);
  set_to_first_readable(kFolderVariable, kSystemFolders);
}

Authorities trusted_authorities() {
  Authorities authorities{value_of(kFileVariable), value_of(kFolderVariable)};
  // Given no file, libcurl loads the one under its prefix, and fails where that does not exist.
  if (authorities.file.empty()) authorities.file = any_authority_in(authorities.folder);
  return authorities;
}

}  // namespace tc
