// Reads little-endian fields of bytes that nothing vouches for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/bytes.h"
#include "model/malformed.h"

namespace tc::mssql {

template <class T>
[[nodiscard]] T field(std::string_view bytes, std::size_t at) {
  return from_bytes<T>(slice(bytes, at, sizeof(T)));
}

[[nodiscard]] inline std::uint8_t u8(std::string_view bytes, std::size_t at) {
  return field<std::uint8_t>(bytes, at);
}
[[nodiscard]] inline std::uint16_t u16(std::string_view bytes, std::size_t at) {
  return field<std::uint16_t>(bytes, at);
}
[[nodiscard]] inline std::uint32_t u32(std::string_view bytes, std::size_t at) {
  return field<std::uint32_t>(bytes, at);
}
[[nodiscard]] inline std::uint64_t u64(std::string_view bytes, std::size_t at) {
  return field<std::uint64_t>(bytes, at);
}

}  // namespace tc::mssql
