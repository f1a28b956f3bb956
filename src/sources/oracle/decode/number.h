// The stored forms of numbers. Whatever reads one throws Malformed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tc::oracle {

/// A NUMBER or FLOAT.
class Number {
 public:
  explicit Number(std::string_view stored);

  [[nodiscard]] bool is_infinite() const { return is_infinite_; }
  [[nodiscard]] bool is_negative() const { return is_negative_; }
  /// The decimal places that it needs. Below zero if it ends in zeros before the point.
  [[nodiscard]] int places() const;
  /// Whether it is a value of NUMBER(precision, scale).
  [[nodiscard]] bool fits(int precision, int scale) const;
  /// Modulo 2^64. It must be whole.
  [[nodiscard]] std::int64_t whole() const;
  /// Appends the encoding of Kind::decimal, to be shown with `scale` places, or else as few as are exact.
  void append_decimal(std::optional<int> scale, std::string& to) const;
  void append_digits(std::string& to) const;

 private:
  static constexpr std::size_t kMostPairs = 21;

  bool is_infinite_ = false;
  bool is_negative_ = false;
  /// The first pair is worth 100 to this power.
  int power_ = 0;
  /// Of pairs of decimal digits, neither the first nor the last of which is zero.
  int count_ = 0;
  /// From index 1, between zeros.
  std::array<std::uint8_t, kMostPairs + 2> pairs_{};
};

/// Each appends the encoding of its Kind.
void append_binary_float(std::string_view stored, std::string& to);
void append_binary_double(std::string_view stored, std::string& to);

}  // namespace tc::oracle
