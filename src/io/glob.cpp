#include "io/glob.h"

#include <absl/cleanup/cleanup.h>
#include <glob.h>

#include <algorithm>
#include <span>

#include "io/file.h"

namespace tc {
namespace {

/// Ends a loop of links.
constexpr int kDeepestFolder = 16;

void add_files(const std::filesystem::path& path, std::set<std::filesystem::path>& paths, int depth) {
  std::error_code code;
  if (!std::filesystem::is_directory(path, code)) {
    if (path.filename() != "Thumbs.db") paths.insert(path);
    return;
  }
  if (depth == kDeepestFolder) throw file_error("list", path, ELOOP, kListFix);
  for (std::filesystem::directory_iterator at(path, code), end; !code && at != end; at.increment(code)) {
    // As for a glob. Such are the partial files of rsync, and a share's snapshots.
    if (!at->path().filename().string().starts_with('.')) add_files(at->path(), paths, depth + 1);
  }
  if (code && code.value() != ENOENT) throw file_error("list", path, code.value(), kListFix);
}

}  // namespace

std::set<std::filesystem::path> matching_files(const std::vector<std::string>& globs) {
  std::set<std::filesystem::path> paths;
  for (const std::string& pattern : globs) {
    glob_t found{};
    const absl::Cleanup release = [&] { ::globfree(&found); };
    // A folder that is not there yet is no fault. One that cannot be read would hide its files.
    const auto stops = [](const char* /*path*/, int code) {
      return code == ENOENT || code == ENOTDIR ? 0 : 1;
    };
    if (const int code = ::glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, stops, &found);
        code == GLOB_ABORTED)
      throw file_error("list", pattern, errno, kListFix);
    for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) add_files(path, paths, 0);
  }
  return paths;
}

bool is_text(std::string_view start) {
  return start.starts_with("\xFF\xFE") ||
         ((start.contains('\n') || start.starts_with('{')) &&
          std::ranges::none_of(start, [](unsigned char byte) { return byte < '\t'; }));
}

}  // namespace tc
