#include "sources/oracle/decode/number.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "model/malformed.h"
#include "model/value_text.h"

namespace tc::oracle {
namespace {

template <class Float, class Bits>
void append_ieee(std::string_view stored, std::string& to) {
  require(stored.size() == sizeof(Bits), "a floating-point number has the wrong length");
  constexpr Bits kSign = ~(~Bits{0} >> 1U);
  const auto bits = load_big_endian<Bits>(stored.begin());
  auto number = std::bit_cast<Float>((bits & kSign) != 0 ? bits ^ kSign : ~bits);
  if (std::isnan(number)) number = std::numeric_limits<Float>::quiet_NaN();
  append_big_endian(to, std::bit_cast<Bits>(number));
}

}  // namespace

Number::Number(std::string_view stored) {
  constexpr std::size_t kPairsWithoutEnd = 20;
  require(!stored.empty(), "a NUMBER has the wrong length");
  const int head = static_cast<unsigned char>(stored.front());
  std::string_view digits = stored.substr(1);
  is_negative_ = head < 0x80;
  is_infinite_ = (head == 0 && digits.empty()) || (head == 0xFF && digits == "\x65");
  if (is_infinite_) return;
  if (is_negative_ && digits.ends_with('\x66')) {
    digits.remove_suffix(1);
  } else {
    require(is_negative_ ? digits.size() >= kPairsWithoutEnd : !digits.empty() || head == 0x80,
            "a NUMBER is cut short");
  }
  require(digits.size() <= kMostPairs, "a NUMBER has the wrong length");

  // A client can store zeros at either end, which the server itself never does.
  power_ = is_negative_ ? 62 - head : head - 193;
  std::size_t end = 0;
  for (const char digit : digits) {
    const auto pair = static_cast<std::uint8_t>(is_negative_ ? 101 - digit : digit - 1);
    require(pair < 100, "a NUMBER has a digit that is out of range");
    if (pair == 0 && end == 0) {
      --power_;
      continue;
    }
    pairs_[++end] = pair;
    if (pair != 0) count_ = static_cast<int>(end);
  }
  if (count_ == 0) is_negative_ = false;
}

int Number::places() const {
  if (count_ == 0) return 0;
  return (2 * (count_ - 1 - power_)) - (pairs_[static_cast<std::size_t>(count_)] % 10 == 0 ? 1 : 0);
}

bool Number::fits(int precision, int scale) const {
  if (count_ == 0) return !is_infinite_;
  return (2 * power_) + (pairs_[1] < 10 ? 1 : 2) <= precision - scale && places() <= scale;
}

std::int64_t Number::whole() const {
  require(!is_infinite_ && (count_ == 0 || count_ <= power_ + 1), "a NUMBER is not whole");
  std::uint64_t value = 0;
  for (int at = 1; at <= count_; ++at) value = (value * 100) + pairs_[static_cast<std::size_t>(at)];
  for (int at = count_; at <= power_; ++at) value *= 100;
  return static_cast<std::int64_t>(is_negative_ ? -value : value);
}

void Number::append_decimal(std::optional<int> scale, std::string& to) const {
  if (is_infinite_) return append_parsed(Kind::decimal, is_negative_ ? "-Infinity" : "Infinity", to);
  constexpr std::size_t kHeaderWords = 4;
  std::array<std::uint16_t, kHeaderWords + ((kMostPairs + 1) / 2)> words{};
  const auto word = [](int value) { return std::byteswap(static_cast<std::uint16_t>(value)); };
  std::size_t end = kHeaderWords;
  // A digit of base 10000 is two pairs, of which the first has an odd power.
  for (auto at = static_cast<std::size_t>(power_ & 1); count_ > 0 && std::cmp_less_equal(at, count_); at += 2)
    words[end++] = word((pairs_[at] * 100) + pairs_[at + 1]);
  words[0] = word(static_cast<int>(end - kHeaderWords));
  words[1] = word(count_ > 0 ? power_ >> 1 : 0);
  words[2] = word(is_negative_ ? 0x4000 : 0);
  words[3] = word(std::max(0, scale ? *scale : places()));
  to.append(bytes_of(words).substr(0, end * 2));
}

void Number::append_digits(std::string& to) const {
  std::string decimal;
  append_decimal(std::nullopt, decimal);
  append_decimal_text(decimal, to);
}

void append_binary_float(std::string_view stored, std::string& to) {
  append_ieee<float, std::uint32_t>(stored, to);
}

void append_binary_double(std::string_view stored, std::string& to) {
  append_ieee<double, std::uint64_t>(stored, to);
}

}  // namespace tc::oracle
