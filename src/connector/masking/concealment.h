#pragma once

#include <atomic>

#include "connector/masking/memory.h"
#include "connector/masking/rules.h"
#include "connector/source.h"

namespace tc {

/// Answers a source before a Masker has seen its tables, and so may take more for masked than is. A column
/// whose rule is gone counts until `has_passed_end`. `rules` must outlive the result.
[[nodiscard]] IsMasked concealment(const ColumnRules& rules, std::span<const StoredMaskMemory> recalled,
                                   std::shared_ptr<const std::atomic<bool>> has_passed_end);

}  // namespace tc
