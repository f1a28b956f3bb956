// DECIMAL and DECFLOAT. All of this throws Malformed.
#pragma once

#include <absl/numeric/int128.h>

#include <string>
#include <string_view>

#include "model/byte_order.h"

namespace tc::db2 {

struct Number {
  enum class Form : std::uint8_t { finite, infinite, quiet_nan, signaling_nan };

  /// A DECIMAL, of precision / 2 + 1 bytes.
  [[nodiscard]] static Number of_packed(std::string_view stored, int precision, int scale);
  /// A DECFLOAT, of 8 or 16 bytes: IEEE 754's densely packed decimal.
  [[nodiscard]] static Number of_dense(std::string_view stored, ByteOrder order);
  /// As in -.50, 1.5E+10 or SNAN.
  [[nodiscard]] static Number of_text(std::string_view text);

  /// As a DECIMAL of that shape has it. No digit may be lost.
  [[nodiscard]] Number fitted(int precision, int scale) const;
  /// Appends it as a Kind::decimal. What that lacks is undecodable: a signaling NaN, and a negative zero or
  /// NaN.
  void append(std::string& to) const;
  /// With no exponent.
  void append_text(std::string& to) const;

  absl::uint128 coefficient = 0;
  int exponent = 0;
  bool is_negative = false;
  Form form = Form::finite;
};

}  // namespace tc::db2
