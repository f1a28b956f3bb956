#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "model/bytes.h"
#include "model/malformed.h"

namespace tc {

[[nodiscard]] inline std::uint8_t byte_at(std::string_view bytes, std::size_t at) {
  return from_bytes<std::uint8_t>(slice(bytes, at, 1));
}

/// Reads the numbers that some server wrote. Throws Malformed past the end.
struct ByteOrder {
  bool is_big_endian = false;

  template <class T>
  [[nodiscard]] T ordered(T value) const {
    return is_big_endian ? std::byteswap(value) : value;
  }
  template <class T>
  [[nodiscard]] T number(std::string_view bytes, std::size_t at) const {
    return ordered(from_bytes<T>(slice(bytes, at, sizeof(T))));
  }
  [[nodiscard]] std::uint16_t u16(std::string_view bytes, std::size_t at) const {
    return number<std::uint16_t>(bytes, at);
  }
  [[nodiscard]] std::uint32_t u32(std::string_view bytes, std::size_t at) const {
    return number<std::uint32_t>(bytes, at);
  }
  [[nodiscard]] std::uint64_t u64(std::string_view bytes, std::size_t at) const {
    return number<std::uint64_t>(bytes, at);
  }
};

}  // namespace tc
