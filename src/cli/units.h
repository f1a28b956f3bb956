#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "io/clock.h"

namespace tc {

// A quantity is a number, any spaces, and a unit in any case. Nothing is returned for what is not valid.

/// "200ms", "1.5 s", "7 days". The unit is required.
[[nodiscard]] std::optional<Duration> parse_duration(std::string_view text);
/// "64MiB", "128 MB" (a million bytes each), or plain bytes.
[[nodiscard]] std::optional<std::uint64_t> parse_size(std::string_view text);
/// Not one that starts with ~, which only a shell would expand.
[[nodiscard]] std::optional<std::filesystem::path> parse_folder(std::string_view text);
/// "50000" or "50_000".
[[nodiscard]] std::optional<std::uint64_t> parse_count(std::string_view text);

}  // namespace tc
