#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "model/bytes.h"

namespace tc {

/// Makes one value of Kind::decimal: base-10000 digits, written from the last one back, and then the header
/// before them.
class DecimalEncoder {
 public:
  /// The magnitude counts units of 10 to the power of minus `scale`, which can be negative.
  explicit DecimalEncoder(int scale) : scale_(scale), weight_(-((scale + 3) >> 2) - 1) {}

  /// Call it once, with at most 128 bits.
  template <class Unsigned>
  void add(Unsigned magnitude) {
    // The scale may end within a digit. Constant divisors make these multiplications.
    if ((scale_ & 3) == 1) take<10>(magnitude);
    if ((scale_ & 3) == 2) take<100>(magnitude);
    if ((scale_ & 3) == 3) take<1000>(magnitude);
    while (magnitude != 0) take<10'000>(magnitude);
  }

  /// Zero gets no sign.
  void finish(bool is_negative, std::string& to) {
    const std::size_t count = words_.size() - first_;
    push(std::max(scale_, 0));
    push(is_negative && count > 0 ? 0x4000 : 0);
    push(count > 0 ? weight_ : 0);
    push(static_cast<int>(count));
    to.append(bytes_of(words_).substr(first_ * 2));
  }

 private:
  template <unsigned Base, class Unsigned>
  void take(Unsigned& magnitude) {
    const Unsigned rest = magnitude / Base;
    const auto digit = static_cast<int>(static_cast<unsigned>(magnitude - (rest * Base)) * (10'000 / Base));
    magnitude = rest;
    ++weight_;
    if (digit != 0 || first_ < words_.size()) push(digit);
  }

  void push(int word) { words_[--first_] = std::byteswap(static_cast<std::uint16_t>(word)); }

  int scale_;
  int weight_;
  std::array<std::uint16_t, 16> words_{};
  std::size_t first_ = words_.size();
};

}  // namespace tc
