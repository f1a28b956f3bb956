#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tc::lake {

/// Random, in the usual form with hyphens.
[[nodiscard]] std::string new_uuid();
/// Random, and above zero.
[[nodiscard]] std::int64_t new_number();

/// A UUID of version 8 that starts with the owner's epoch. In a file's name it tells our orphans from
/// strangers' files, and from those that a later owner has yet to commit.
[[nodiscard]] std::string new_file_id(std::int64_t epoch);
/// Nothing unless the name holds such an id.
[[nodiscard]] std::optional<std::int64_t> epoch_of_file(const std::string& name);

}  // namespace tc::lake
