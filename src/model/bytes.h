#pragma once

#include <bit>
#include <concepts>
#include <cstring>
#include <string>
#include <string_view>

namespace tc {

static_assert(std::endian::native == std::endian::little);

template <std::integral T>
[[nodiscard]] T load_big_endian(const char* from) {
  T value{};
  std::memcpy(&value, from, sizeof value);
  return std::byteswap(value);
}

template <std::integral T>
void store_big_endian(char* to, T value) {
  value = std::byteswap(value);
  std::memcpy(to, &value, sizeof value);
}

/// The bytes of `value` as they lie in memory.
template <class T>
  requires std::has_unique_object_representations_v<T>
[[nodiscard]] std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// The inverse of bytes_of. `bytes` must be at least as long as a T.
template <class T>
[[nodiscard]] T from_bytes(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.begin(), sizeof value);
  return value;
}

template <std::integral T>
void append_big_endian(std::string& to, T value) {
  to.append(bytes_of(std::byteswap(value)));
}

/// Empties a buffer for reuse, and frees it if it has grown past `keep_bytes`.
inline void recycle(std::string& buffer, std::size_t keep_bytes) {
  buffer.clear();
  if (buffer.capacity() > keep_bytes) buffer.shrink_to_fit();
}

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

}  // namespace tc
