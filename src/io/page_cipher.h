#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace tc {

/// AES-XTS under a random key that only this object has. Safe on any thread.
class PageCipher {
 public:
  enum class Way : std::uint8_t { decrypt, encrypt };

  PageCipher();

  /// In place. `pages` are whole, and `first` is the number of the first.
  void apply(Way way, std::span<char> pages, std::size_t page_bytes, std::uint64_t first) const;

 private:
  std::array<unsigned char, 32> key_{};
};

}  // namespace tc
