#include "sources/postgres/decode/text_value.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/civil_time.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "sources/postgres/decode/wire.h"

namespace tc::pgsource {
namespace {

void require(bool holds) {
  if (!holds) throw malformed("a value that does not fit its column's type");
}

template <class T>
T parse(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end());
  return value;
}

/// Parses up to `separator` or the end, and removes that much.
std::uint32_t take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return parse<std::uint32_t>(field);
}

void append_hex(std::string_view hex, std::string& to) {
  std::string bytes;
  require(absl::HexStringToBytes(hex, &bytes));
  to += bytes;
}

template <class T>
bool append_infinity(std::string_view text, std::string& to) {
  if (!text.ends_with("infinity")) return false;
  append_big_endian(to,
                    text.starts_with('-') ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max());
  return true;
}

/// Takes the date from "YYYY-MM-DD[ ...][ BC]", as days from 2000-01-01.
std::int64_t take_days(std::string_view& text) {
  const bool before_christ = absl::ConsumeSuffix(&text, " BC");
  const std::int64_t year = take_field(text, '-');
  const std::uint32_t month = take_field(text, '-');
  const std::uint32_t day = take_field(text, ' ');
  return absl::CivilDay(before_christ ? 1 - year : year, month, day) - absl::CivilDay(2000, 1, 1);
}

/// Microseconds from 2000-01-01.
std::int64_t parse_timestamp(std::string_view text, bool zoned) {
  std::int64_t seconds = take_days(text) * 86'400;
  require(!zoned || absl::ConsumeSuffix(&text, "+00"));
  seconds += std::int64_t{take_field(text, ':')} * 3600;
  seconds += std::int64_t{take_field(text, ':')} * 60;
  seconds += take_field(text, '.');
  require(text.size() <= 6);
  std::int64_t micros = text.empty() ? 0 : parse<std::uint32_t>(text);
  for (std::size_t digits = text.size(); digits < 6; ++digits) micros *= 10;
  require(!__builtin_mul_overflow(seconds, 1'000'000, &seconds) &&
          !__builtin_add_overflow(seconds, micros, &micros));
  return micros;
}

/// A numeric is its count of base-10000 digits, the weight of the first, a sign and a display scale, then
/// the digits, with none that is zero at either end.
void append_decimal(std::string_view text, std::string& to) {
  if (text == "NaN") return append_big_endian(to, std::uint64_t{0xC000'0000});
  if (text == "Infinity") return append_big_endian(to, std::uint64_t{0xD000'0020});
  if (text == "-Infinity") return append_big_endian(to, std::uint64_t{0xF000'0020});

  const bool negative = absl::ConsumePrefix(&text, "-");
  const std::string_view whole = text.substr(0, text.find('.'));
  const std::string_view fraction = text.substr(std::min(text.size(), whole.size() + 1));
  require(!whole.empty() && whole.size() <= 131'072 && fraction.size() <= 16'383);
  std::string digits((4 - whole.size() % 4) % 4, '0');
  digits.append(whole);
  const std::size_t whole_groups = digits.size() / 4;
  digits.append(fraction).append((4 - fraction.size() % 4) % 4, '0');

  const bool zero = digits.find_first_not_of('0') == std::string::npos;
  const std::size_t first = zero ? 0 : digits.find_first_not_of('0') / 4;
  const std::size_t end = zero ? 0 : (digits.find_last_not_of('0') / 4) + 1;
  append_big_endian(to, static_cast<std::uint16_t>(end - first));
  append_big_endian(to, static_cast<std::uint16_t>(zero ? 0 : whole_groups - first - 1));
  append_big_endian(to, static_cast<std::uint16_t>(negative ? 0x4000 : 0));
  append_big_endian(to, static_cast<std::uint16_t>(fraction.size()));
  for (std::size_t group = first; group < end; ++group) {
    append_big_endian(to, parse<std::uint16_t>(std::string_view(digits).substr(group * 4, 4)));
  }
}

}  // namespace

void append_parsed(Kind kind, std::string_view text, std::string& to) {
  switch (kind) {
    case Kind::boolean:
      require(text == "t" || text == "f");
      return to.push_back(text == "t" ? 1 : 0);
    case Kind::int16:
      return append_big_endian(to, parse<std::int16_t>(text));
    case Kind::int32:
      return append_big_endian(to, parse<std::int32_t>(text));
    case Kind::int64:
      return append_big_endian(to, parse<std::int64_t>(text));
    case Kind::float32:
      return append_big_endian(to, std::bit_cast<std::uint32_t>(parse<float>(text)));
    case Kind::float64:
      return append_big_endian(to, std::bit_cast<std::uint64_t>(parse<double>(text)));
    case Kind::decimal:
      return append_decimal(text, to);
    case Kind::date:
      if (append_infinity<std::int32_t>(text, to)) return;
      return append_big_endian(to, static_cast<std::int32_t>(take_days(text)));
    case Kind::timestamp:
    case Kind::timestamptz:
      if (append_infinity<std::int64_t>(text, to)) return;
      return append_big_endian(to, parse_timestamp(text, kind == Kind::timestamptz));
    case Kind::uuid:
      require(text.size() == 36);
      return append_hex(absl::StrReplaceAll(text, {{"-", ""}}), to);
    case Kind::binary:
      require(absl::ConsumePrefix(&text, "\\x"));
      return append_hex(text, to);
    case Kind::text:
      to += text;
  }
}

}  // namespace tc::pgsource
