#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace tc {

/// A commit's place in the source's log. Positions compare in commit order, and no two commits share one.
/// The default value lies before every commit.
struct Position {
  std::uint64_t high = 0;
  std::uint64_t low = 0;
  /// Orders commits to which the source gives the same number.
  std::uint64_t tie = 0;

  auto operator<=>(const Position&) const = default;

  /// 48 hex digits, which sort as positions do.
  [[nodiscard]] std::string text() const;
  /// The inverse of text(). Throws `corrupt`.
  [[nodiscard]] static Position parse(std::string_view text);
};

}  // namespace tc
