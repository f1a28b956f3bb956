#include "sources/db2/decode/number.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <array>

#include "model/decimal_encoder.h"
#include "model/value_text.h"
#include "sources/db2/decode/packed.h"

namespace tc::db2 {
namespace {

/// Those of DECFLOAT(34).
constexpr std::size_t kMostDigits = 34;
constexpr int kWideBias = 6176;

constexpr auto kPowersOfTen = [] {
  std::array<absl::uint128, kMostDigits + 1> powers{1};
  for (std::size_t at = 1; at < powers.size(); ++at)
    powers[at] = (powers[at - 1] << 3) + (powers[at - 1] << 1);
  return powers;
}();

/// The number below 1000 that each ten bits stand for. A digit of 8 or 9 keeps only its lowest bit, and the
/// others move into the room that this leaves.
constexpr auto kDeclets = [] {
  std::array<std::uint16_t, 1024> numbers{};
  for (unsigned bits = 0; bits < numbers.size(); ++bits) {
    const unsigned first = bits >> 7U & 6U;
    const unsigned second = bits >> 4U & 6U;
    const unsigned third = bits & 6U;
    const unsigned layout = (bits & 8U) == 0 ? 0 : 1 + (third / 2) + (third == 6 ? second / 2 : 0);
    const auto evens = std::to_array<std::array<unsigned, 3>>({{first, second, third},
                                                               {first, second, 8},
                                                               {first, 8, second},
                                                               {8, second, first},
                                                               {8, 8, first},
                                                               {8, first, 8},
                                                               {first, 8, 8},
                                                               {8, 8, 8}})[layout];
    numbers[bits] =
        static_cast<std::uint16_t>((100 * (evens[0] | (bits >> 7U & 1U))) +
                                   (10 * (evens[1] | (bits >> 4U & 1U))) + (evens[2] | (bits & 1U)));
  }
  return numbers;
}();

/// Puts the digits of the lowest `count` declets of `bits` behind those of `number`.
std::uint64_t with_declets(std::uint64_t number, std::uint64_t bits, unsigned count) {
  while (count > 0) number = (number * 1000) + kDeclets[bits >> (10 * --count) & 0x3FFU];
  return number;
}

void require_number(bool holds) { require(holds, "a decimal number is out of range"); }

void append_finite(const Number& number, bool is_negative, std::string& to) {
  DecimalEncoder encoder(-number.exponent);
  if (absl::Uint128High64(number.coefficient) == 0) {
    encoder.add(absl::Uint128Low64(number.coefficient));
  } else {
    encoder.add(number.coefficient);
  }
  encoder.finish(is_negative, to);
}

}  // namespace

Number Number::of_packed(std::string_view stored, int precision, int scale) {
  const std::size_t high_bytes = stored.size() > 8 ? stored.size() - 8 : 0;
  const std::uint64_t low = nibbles_of(stored.substr(high_bytes));
  const std::uint64_t sign = low & 0xFU;
  Number number{.coefficient = unpacked(low >> 4U), .exponent = -scale};
  if (high_bytes > 0)
    number.coefficient += unpacked(nibbles_of(stored.substr(0, high_bytes))) * kPowersOfTen[15];
  require_number(sign >= 0xA && number.coefficient < kPowersOfTen.at(static_cast<std::size_t>(precision)));
  number.is_negative = (sign == 0xB || sign == 0xD) && number.coefficient != 0;
  return number;
}

Number Number::of_dense(std::string_view stored, ByteOrder order) {
  const bool is_wide = stored.size() == 16;
  const std::uint64_t high = order.u64(stored, is_wide && !order.is_big_endian ? 8 : 0);
  Number number{.is_negative = high >> 63U != 0};
  // These five bits hold the first digit and the top of the exponent.
  const std::uint64_t combination = high >> 58U & 0x1FU;
  if (combination >= 0x1E) {
    const bool signals = (high >> 57U & 1U) != 0;
    number.form = combination == 0x1E ? Form::infinite : signals ? Form::signaling_nan : Form::quiet_nan;
    return number;
  }
  const bool is_large = combination >= 0x18;
  const std::uint64_t digit = is_large ? 8 + (combination & 1U) : combination & 7U;
  const std::uint64_t top = is_large ? combination >> 1U & 3U : combination >> 3U;
  if (!is_wide) {
    number.exponent = static_cast<int>(top << 8U | (high >> 50U & 0xFFU)) - 398;
    number.coefficient = with_declets(digit, high, 5);
    return number;
  }
  const std::uint64_t low = order.u64(stored, order.is_big_endian ? 8 : 0);
  number.exponent = static_cast<int>(top << 12U | (high >> 46U & 0xFFFU)) - kWideBias;
  number.coefficient =
      (with_declets(digit, high << 4U | low >> 60U, 5) * kPowersOfTen[18]) + with_declets(0, low, 6);
  return number;
}

Number Number::of_text(std::string_view text) {
  Number number{.is_negative = absl::ConsumePrefix(&text, "-")};
  if (!number.is_negative) absl::ConsumePrefix(&text, "+");
  if (absl::EqualsIgnoreCase(text, "INFINITY") || absl::EqualsIgnoreCase(text, "INF"))
    number.form = Form::infinite;
  if (absl::EqualsIgnoreCase(text, "NAN")) number.form = Form::quiet_nan;
  if (absl::EqualsIgnoreCase(text, "SNAN")) number.form = Form::signaling_nan;
  if (number.form != Form::finite) return number;

  const std::string_view digits = text.substr(0, text.find_first_of("Ee"));
  std::int64_t exponent = 0;
  require_number(
      digits.size() == text.size() ||
      (text.size() - digits.size() < 8 && absl::SimpleAtoi(text.substr(digits.size() + 1), &exponent)));
  // A client writes its territory's separator.
  const std::size_t point = digits.find_first_of(".,");
  require_number(digits.size() > (point == std::string_view::npos ? 0 : 1));
  for (std::size_t at = 0; at < digits.size(); ++at) {
    if (at == point) continue;
    require_number(absl::ascii_isdigit(static_cast<unsigned char>(digits[at])));
    number.coefficient = (number.coefficient * 10) + (digits[at] - '0');
    require_number(number.coefficient < kPowersOfTen.back());
    if (at > point) --exponent;
  }
  require_number(std::abs(exponent) <= kWideBias);
  number.exponent = static_cast<int>(exponent);
  return number;
}

Number Number::fitted(int precision, int scale) const {
  const absl::uint128 limit = kPowersOfTen.at(static_cast<std::size_t>(precision));
  Number number = *this;
  for (; number.exponent > -scale && number.coefficient < limit; --number.exponent) number.coefficient *= 10;
  for (; number.exponent < -scale && number.coefficient % 10 == 0; ++number.exponent)
    number.coefficient /= 10;
  require_number(form == Form::finite && number.exponent == -scale && number.coefficient < limit);
  number.is_negative = is_negative && coefficient != 0;
  return number;
}

void Number::append(std::string& to) const {
  if (form == Form::finite && (coefficient != 0 || !is_negative))
    return append_finite(*this, is_negative, to);
  std::string text;
  append_text(text);
  append_rescued(Kind::decimal, text, to);
}

void Number::append_text(std::string& to) const {
  if (is_negative) to += '-';
  if (form != Form::finite) {
    to += form == Form::infinite ? "Infinity" : form == Form::quiet_nan ? "NaN" : "sNaN";
    return;
  }
  std::string magnitude;
  append_finite(*this, /*is_negative=*/false, magnitude);
  append_decimal_text(magnitude, to);
}

}  // namespace tc::db2
