#pragma once

#include <cstdint>

#include "model/malformed.h"

namespace tc::db2 {

/// Up to 8 bytes, of which the first is the highest.
[[nodiscard]] inline std::uint64_t nibbles_of(std::string_view bytes) {
  std::uint64_t nibbles = 0;
  for (const char byte : bytes) nibbles = nibbles << 8U | static_cast<unsigned char>(byte);
  return nibbles;
}

/// Turns each byte's two decimal digits into their number. Throws Malformed.
[[nodiscard]] inline std::uint64_t pairs_of(std::uint64_t nibbles) {
  require((nibbles & (nibbles << 1U | nibbles << 2U) & 0x8888'8888'8888'8888) == 0,
          "a packed digit is out of range");
  return nibbles - (6 * (nibbles >> 4U & 0x0F0F'0F0F'0F0F'0F0F));
}

/// The number that 16 decimal digits spell. Throws Malformed.
[[nodiscard]] inline std::uint64_t unpacked(std::uint64_t nibbles) {
  std::uint64_t parts = pairs_of(nibbles);
  parts -= (0x100 - 100) * (parts >> 8U & 0x00FF'00FF'00FF'00FF);
  parts -= (0x1'0000 - 10'000) * (parts >> 16U & 0x0000'FFFF'0000'FFFF);
  return ((parts >> 32U) * 100'000'000) + (parts & 0xFFFF'FFFF);
}

}  // namespace tc::db2
