#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

namespace tc::lake {

/// Sorts two or more items by size, and returns how many of the first to merge. Only those of like size are,
/// so what they hold is rewritten a logarithmic number of times.
template <class Item, class Size>
[[nodiscard]] std::size_t smallest_tier(std::vector<Item>& items, Size size) {
  std::ranges::sort(items, {}, size);
  std::size_t count = 0;
  for (std::uint64_t total = 0; count < items.size(); ++count) {
    const std::uint64_t next = std::invoke(size, items[count]);
    if (count >= 2 && next > 2 * total) break;
    total += next;
  }
  return count;
}

}  // namespace tc::lake
