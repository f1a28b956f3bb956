#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "targets/lake/parquet/arrow_support.h"

namespace tc::lake {

/// Long enough to stand for the key itself.
struct KeyHash {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  auto operator<=>(const KeyHash&) const = default;
};

/// Hashes each row's identity columns as the lake has them, so that rows read back from any engine's file
/// hash as they did when written. A rescued value counts by its exact text.
[[nodiscard]] std::vector<KeyHash> hash_keys(const LakeSchema& schema, const std::vector<ArrayPtr>& arrays);

}  // namespace tc::lake
