#include "clients/oci/library.h"

#include <array>
#include <filesystem>
#include <format>

#include "clients/shared_library.h"
#include "model/error.h"

namespace tc::oci {
namespace {

/// The first with call timeouts.
constexpr int kOldestClient = 18;

SharedLibrary open_client(const std::string& path) {
  std::error_code ignored;
  if (!path.empty() && !std::filesystem::is_directory(path, ignored)) return SharedLibrary(path);
  std::string reason;
  // The name without a version is a link, which some packages leave out.
  for (const char* version : {"", ".23.1", ".21.1", ".19.1", ".18.1"}) {
    const std::string name = std::format("libclntsh.so{}", version);
    try {
      return SharedLibrary(std::filesystem::path(path) / name);
    } catch (const SharedLibrary::Unusable& unusable) {
      // One that is there, and lacks a library of its own, says more than those that are not.
      if (reason.empty() || !std::string_view(unusable.what()).contains(name)) reason = unusable.what();
    }
  }
  throw SharedLibrary::Unusable(reason);
}

}  // namespace

Library load_library(const std::string& path) try {
  const SharedLibrary file = open_client(path);
  Library found{};
  file.find(found.client_version, "OCIClientVersion");
  std::array<int, 5> version{};
  found.client_version(version.data(), &version[1], &version[2], &version[3], &version[4]);
  if (version[0] < kOldestClient)
    throw SharedLibrary::Unusable(
        std::format("its release is {}.{}, which is too old", version[0], version[1]));
  file.find(found.create_environment, "OCIEnvNlsCreate");
  file.find(found.allocate_handle, "OCIHandleAlloc");
  file.find(found.free_handle, "OCIHandleFree");
  file.find(found.allocate_descriptor, "OCIDescriptorAlloc");
  file.find(found.free_descriptor, "OCIDescriptorFree");
  file.find(found.set, "OCIAttrSet");
  file.find(found.get, "OCIAttrGet");
  file.find(found.get_error, "OCIErrorGet");
  file.find(found.attach, "OCIServerAttach");
  file.find(found.detach, "OCIServerDetach");
  file.find(found.begin_session, "OCISessionBegin");
  file.find(found.end_session, "OCISessionEnd");
  file.find(found.interrupt, "OCIBreak");
  file.find(found.prepare, "OCIStmtPrepare2");
  file.find(found.release, "OCIStmtRelease");
  file.find(found.bind, "OCIBindByName");
  file.find(found.define, "OCIDefineByPos2");
  file.find(found.define_dynamic, "OCIDefineDynamic");
  file.find(found.execute, "OCIStmtExecute");
  file.find(found.fetch, "OCIStmtFetch2");
  file.find(found.read_lob, "OCILobRead2");
  return found;
} catch (const SharedLibrary::Unusable& reason) {
  throw Error(ErrorKind::needs_operator, std::format("Cannot load Oracle's client: {}.", reason.what()),
              "Install libaio and the Basic package of Oracle Instant Client 19 or later. Add its folder to "
              "/etc/ld.so.conf.d or LD_LIBRARY_PATH, or name its libclntsh.so in source.client_library.");
}

}  // namespace tc::oci
