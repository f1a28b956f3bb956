#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tc {

constexpr std::string_view kListFix = "Check source.files, and that this user may read all that they match.";

/// A folder that matches stands for all files below it.
[[nodiscard]] std::set<std::filesystem::path> matching_files(const std::vector<std::string>& globs);

/// By a file's first bytes: such as a job's report or a list of checksums, which lie beside a database's
/// files. Those have zeros among their first bytes.
[[nodiscard]] bool is_text(std::string_view start);

}  // namespace tc
