#include "model/value_text.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/civil_time.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <format>
#include <limits>

#include "model/bytes.h"
#include "model/civil_time.h"

namespace tc {
namespace {

void require(bool holds) {
  if (!holds)
    throw Error(ErrorKind::corrupt, "The source sent a value that does not fit its column's type.",
                "Report this as a bug.");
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

/// Takes "+HH:MM" or "-HH:MM" from the end, as seconds. Nothing if it is not there.
std::optional<std::int64_t> take_offset(std::string_view& text) {
  constexpr std::size_t kSize = 6;
  std::string_view offset = text.substr(text.size() - std::min(text.size(), kSize));
  const bool is_west = offset.starts_with('-');
  if (offset.size() < kSize || offset[3] != ':' || !(is_west || offset.starts_with('+'))) return std::nullopt;
  text.remove_suffix(kSize);
  offset.remove_prefix(1);
  const std::int64_t hours = take_field(offset, ':');
  return ((hours * 60) + take_field(offset, ':')) * (is_west ? -60 : 60);
}

/// The cut value of a timestamp's exact text. Nothing for any other text.
std::optional<std::int64_t> parse_exact(std::string_view text, bool zoned) {
  if (text.ends_with("infinity")) return std::nullopt;
  if (zoned && text.ends_with(']')) text = text.substr(0, text.find(" ["));
  const bool before_christ = absl::ConsumeSuffix(&text, " BC");
  const std::optional<std::int64_t> offset = zoned ? take_offset(text) : std::nullopt;
  const std::uint32_t year = take_field(text, '-');
  if ((zoned && !offset) || year > 10'000) return std::nullopt;
  CivilTime time{.year = static_cast<int>(year) * (before_christ ? -1 : 1),
                 .month = take_field(text, '-'),
                 .day = take_field(text, ' ')};
  std::uint32_t second = take_field(text, ':') * 3600;
  second += take_field(text, ':') * 60;
  second += take_field(text, '.');
  constexpr std::size_t kPicoDigits = 12;
  require(time.month - 1 < 12 && time.day - 1 < 31 && second <= 86'400 && text.size() <= kPicoDigits);
  time.second = static_cast<std::int32_t>(second);
  std::uint64_t picos = text.empty() ? 0 : parse<std::uint64_t>(text);
  for (std::size_t digits = text.size(); digits < kPicoDigits; ++digits) picos *= 10;
  time.nanos = static_cast<std::uint32_t>(picos / 1000);
  if (!zoned && text.size() <= 6 && time.is_in_calendar() && second < 86'400) return std::nullopt;
  return time.cut_us() - (offset.value_or(0) * 1'000'000);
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

void append_padded(std::int64_t number, std::size_t width, std::string& to) {
  std::array<char, 20> buffer{};
  const std::string_view digits(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number).ptr);
  to.append(width - std::min(width, digits.size()), '0').append(digits);
}

/// The shortest digits that read back, with an exponent where PostgreSQL writes one.
template <class Float>
std::string float_text(Float number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  std::array<char, 32> buffer{};
  const auto write = [&](std::chars_format form) {
    return std::string(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, form).ptr);
  };
  std::string text = write(std::chars_format::scientific);
  const int exponent = std::stoi(text.substr(text.find('e') + 1));
  return exponent < -4 || exponent >= std::numeric_limits<Float>::digits10 ? text
                                                                           : write(std::chars_format::fixed);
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
      require(text.size() == 36 && std::ranges::count(text, '-') == 4);
      return append_hex(absl::StrReplaceAll(text, {{"-", ""}}), to);
    case Kind::binary:
      require(absl::ConsumePrefix(&text, "\\x"));
      return append_hex(text, to);
    case Kind::text:
      to += text;
  }
}

void append_exactly(Kind kind, std::string_view text, std::string& to) {
  const auto cut = is_timestamp(kind) ? parse_exact(text, kind == Kind::timestamptz) : std::nullopt;
  if (!cut) return append_parsed(kind, text, to);
  append_big_endian(to, *cut);
  to += text;
}

bool append_if_canonical(Kind kind, std::string_view text, std::string& to) try {
  std::string value;
  std::string again;
  append_parsed(kind, text, value);
  append_text(kind, value, again);
  if (again == text) to += value;
  return again == text;
} catch (const Error&) {
  return false;
}

void append_decimal_text(std::string_view value, std::string& to) {
  const DecimalParts parts(value);
  to += parts.special;
  if (!parts.special.empty()) return;
  const auto append_group = [&](int power) {
    const int group = parts.digit(power);
    for (const int unit : {1000, 100, 10, 1}) to += static_cast<char>('0' + (group / unit % 10));
  };
  if (parts.is_negative) to += '-';
  to += std::to_string(parts.digit(std::max(parts.weight, 0)));
  for (int power = parts.weight - 1; power >= 0; --power) append_group(power);
  if (parts.scale == 0) return;
  to += '.';
  const std::size_t end = to.size() + static_cast<std::size_t>(parts.scale);
  for (int power = -1; to.size() < end; --power) append_group(power);
  to.resize(end);
}

void append_uuid_text(std::string_view value, std::string& to) {
  static constexpr auto kPairs = [] {
    constexpr std::string_view kHex = "0123456789abcdef";
    std::array<std::array<char, 2>, 256> pairs{};
    for (std::size_t byte = 0; byte < pairs.size(); ++byte) pairs[byte] = {kHex[byte / 16], kHex[byte % 16]};
    return pairs;
  }();
  static constexpr std::array<std::uint8_t, 16> kPlaces{0,  2,  4,  6,  9,  11, 14, 16,
                                                        19, 21, 24, 26, 28, 30, 32, 34};
  std::array<char, 36> text{};
  text.fill('-');
  for (std::size_t at = 0; at < kPlaces.size(); ++at)
    std::memcpy(&text[kPlaces[at]], kPairs[static_cast<unsigned char>(value[at])].data(), 2);
  to.append(text.data(), text.size());
}

void append_time_text(Kind kind, std::string_view value, std::string& to) {
  const bool is_date = kind == Kind::date;
  const std::int64_t number =
      is_date ? load_big_endian<std::int32_t>(value.begin()) : load_big_endian<std::int64_t>(value.begin());
  const std::int64_t most = is_date ? INT32_MAX : INT64_MAX;
  if (number == most || number == -most - 1) {
    to += number > 0 ? "infinity" : "-infinity";
    return;
  }
  const std::int64_t micros = is_date ? 0 : ((number % 1'000'000) + 1'000'000) % 1'000'000;
  const absl::CivilSecond time =
      absl::CivilSecond(2000, 1, 1) +
      (is_date ? number * 86'400 : (number / 1'000'000) - (number < 0 && micros != 0 ? 1 : 0));
  append_padded(time.year() > 0 ? time.year() : 1 - time.year(), 4, to);
  append_padded(time.month(), 2, to += '-');
  append_padded(time.day(), 2, to += '-');
  if (!is_date) {
    append_padded(time.hour(), 2, to += ' ');
    append_padded(time.minute(), 2, to += ':');
    append_padded(time.second(), 2, to += ':');
  }
  if (micros != 0) {
    append_padded(micros, 6, to += '.');
    to.erase(to.find_last_not_of('0') + 1);
  }
  if (kind == Kind::timestamptz) to += "+00";
  if (time.year() <= 0) to += " BC";
}

void append_text(Kind kind, std::string_view value, std::string& to) {
  switch (kind) {
    case Kind::boolean:
      return to.push_back(value.front() != 0 ? 't' : 'f');
    case Kind::int16:
      to += std::to_string(load_big_endian<std::int16_t>(value.begin()));
      return;
    case Kind::int32:
      to += std::to_string(load_big_endian<std::int32_t>(value.begin()));
      return;
    case Kind::int64:
      to += std::to_string(load_big_endian<std::int64_t>(value.begin()));
      return;
    case Kind::float32:
      to += float_text(std::bit_cast<float>(load_big_endian<std::uint32_t>(value.begin())));
      return;
    case Kind::float64:
      to += float_text(std::bit_cast<double>(load_big_endian<std::uint64_t>(value.begin())));
      return;
    case Kind::decimal:
      return append_decimal_text(value, to);
    case Kind::date:
    case Kind::timestamp:
    case Kind::timestamptz:
      if (!has_exact_text(kind, value)) return append_time_text(kind, value, to);
      to += value.substr(kTimestampBytes);
      return;
    case Kind::uuid:
      return append_uuid_text(value, to);
    case Kind::binary:
      to += "\\x" + absl::BytesToHexString(value);
      return;
    case Kind::text:
      to += value;
  }
}

std::string undecodable_text(Kind kind, std::string_view value) {
  return kind == Kind::text ? "\\x" + absl::BytesToHexString(value.substr(1)) : std::string(value.substr(1));
}

void append_rescued(Kind kind, std::string_view text, std::string& to) {
  const std::size_t size = to.size();
  try {
    if (kind == Kind::text && text.starts_with("\\x")) {
      to += Cell::kUndecodable;
      append_parsed(Kind::binary, text, to);
    } else if (kind == Kind::decimal && text != "NaN" && text != "Infinity" && text != "-Infinity") {
      (to += Cell::kUndecodable) += text;
    } else {
      append_exactly(kind, text, to);
    }
  } catch (const Error&) {
    to.resize(size);
  }
}

void append_contradicted(Kind kind, std::string_view value, std::string& to) {
  to += value;
  if (is_timestamp(kind)) append_time_text(kind, value, to);
  to += '?';
}

std::string quoted_element(std::string_view text) {
  return '"' + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
}

std::vector<std::optional<std::string>> all_elements(std::string_view text, char delimiter) {
  require(text.ends_with('}'));
  const std::size_t last = text.size() - 1;
  std::vector<std::optional<std::string>> elements;
  for (std::size_t at = text.find('{'); at < last && (at = text.find_first_not_of('{', at + 1)) < last;) {
    const bool is_quoted = text[at] == '"';
    const auto ends = [&](char letter) {
      return is_quoted ? letter == '"' : letter == delimiter || letter == '}';
    };
    std::string element;
    for (at += is_quoted ? 1 : 0; at < last && !ends(text[at]); ++at) {
      if (text[at] == '\\') ++at;
      element += text[at];
    }
    at = text.find_first_not_of('}', at + (is_quoted ? 1 : 0));
    elements.push_back(!is_quoted && element == "NULL" ? std::nullopt : std::optional(std::move(element)));
  }
  return elements;
}

std::optional<std::vector<std::optional<std::string>>> split_array(std::string_view text, char delimiter) {
  if (!text.starts_with('{') || text.starts_with("{{")) return std::nullopt;
  return all_elements(text, delimiter);
}

void set_older_value(Column& column, Cell value) {
  column.knows_older_rows = !is_undecodable(column.kind, value) &&
                            !has_exact_text(column.kind, value.value()) &&
                            (column.kind != Kind::text || !value.value().contains('\0'));
  if (column.knows_older_rows) append_text(column.kind, value.value(), column.older_value.emplace());
}

}  // namespace tc
