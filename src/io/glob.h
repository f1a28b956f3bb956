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

}  // namespace tc
