#include "clients/db2/library.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>
#include <format>
#include <map>
#include <mutex>

namespace tc::ibm {

std::vector<std::string> Status::tokens() const {
  const auto length = std::min(static_cast<std::size_t>(std::max<int>(token_bytes, 0)), token_text.size());
  return absl::StrSplit(std::string_view(token_text.data(), length), '\xFF', absl::SkipEmpty());
}

Library::Library(const SharedLibrary& file) : cli(file) {
  int (*set_context_type)(std::int32_t) = nullptr;
  file.find(set_context_type, "sqleSetTypeCtx");
  file.find(begin_context, "sqleBeginCtx");
  file.find(end_context, "sqleEndCtx");
  file.find(attach, "sqleAttachToCtx");
  file.find(detach, "sqleDetachFromCtx");
  file.find(interrupt, "sqleInterruptCtx");
  try {
    file.find(read_log, "db2ReadLog");
  } catch (const SharedLibrary::Unusable& reason) {
    lack = reason.what();
  }
  // SQL_CTX_MULTI_MANUAL. It counts only as the first call.
  set_context_type(1);
}

const Library& library(const std::string& path) try {
  static std::mutex mutex;
  static std::map<std::string, Library> loaded;
  const std::scoped_lock lock(mutex);
  if (const auto found = loaded.find(path); found != loaded.end()) return found->second;
  std::error_code ignored;
  const bool is_file = !path.empty() && !std::filesystem::is_directory(path, ignored);
  const SharedLibrary file(is_file ? path : (std::filesystem::path(path) / "libdb2.so.1").string());
  return loaded.try_emplace(path, file).first->second;
} catch (const SharedLibrary::Unusable& reason) {
  throw unusable_client(reason.what());
}

Error unusable_client(std::string_view reason) {
  return {ErrorKind::needs_operator, std::format("Cannot use IBM's Db2 client: {}.", reason),
          "Install the full IBM Data Server Client, or a Db2 server: the small CLI driver (clidriver) cannot "
          "read the log. Run `. sqllib/db2profile` before TwinCommit, or set DB2INSTANCE and name "
          "sqllib/lib64/libdb2.so.1 in source.client_library."};
}

}  // namespace tc::ibm
