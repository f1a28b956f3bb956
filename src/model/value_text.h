#pragma once

// Between each Kind's encoding and its canonical text, which is PostgreSQL's under DateStyle ISO in UTC.
//
// Other sources have values that PostgreSQL lacks:
// - Text can hold NUL characters.
// - In a schema with `may_be_undecodable`, and never in a key, a timestamp of either kind can have more than
//   its 8 bytes. Those are the value cut to microseconds, in UTC if it has a zone. The rest is its exact
//   text, with the local time and offset if it has a zone:
//   `2026-10-15 13:14:15.1234567` or `2026-10-15 13:14:15.12+02:00`.
//   The text is there just if the offset or a digit after the sixth is not zero, and its fraction has no
//   trailing zeros, so equal values still have equal bytes.
//   Targets write the cut value, and rescue the text.
//   The text is also there for a zone that only the source can name, which then follows as ` [region 100]`,
//   and for a day that the calendar lacks (see CivilTime). A key can have such a day, in whole seconds.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/row.h"
#include "model/schema.h"

namespace tc {

/// From 1970 to 2000, where the encodings of dates and timestamps start.
constexpr std::int32_t kEpochOffsetDays = 10'957;
constexpr std::int64_t kEpochOffsetUs = 946'684'800'000'000;

constexpr std::size_t kTimestampBytes = 8;

[[nodiscard]] inline bool is_timestamp(Kind kind) {
  return kind == Kind::timestamp || kind == Kind::timestamptz;
}
[[nodiscard]] inline bool has_exact_text(Kind kind, std::string_view value) {
  return is_timestamp(kind) && value.size() > kTimestampBytes;
}

/// Appends the encoding of `text`: the bytes that PostgreSQL would have sent in binary. Throws `corrupt`.
void append_parsed(Kind kind, std::string_view text, std::string& to);
/// The inverse of append_text: it also takes a timestamp's exact text.
void append_exactly(Kind kind, std::string_view text, std::string& to);

/// As append_parsed, but false, with nothing appended, unless `text` is just how such a value is written.
[[nodiscard]] bool append_if_canonical(Kind kind, std::string_view text, std::string& to);

/// Each appends the text of an encoded value.
void append_decimal_text(std::string_view value, std::string& to);
void append_uuid_text(std::string_view value, std::string& to);
/// For a date or either timestamp, to the microsecond.
void append_time_text(Kind kind, std::string_view value, std::string& to);
/// For any kind. A timestamp that has an exact text gives that.
void append_text(Kind kind, std::string_view value, std::string& to);

/// A cell of text that is invalid in its encoding, or of a decimal that holds the text of a value that does
/// not fit.
[[nodiscard]] inline bool is_undecodable(Kind kind, Cell cell) {
  return (kind == Kind::text || kind == Kind::decimal) && cell.is_undecodable();
}
[[nodiscard]] std::string undecodable_text(Kind kind, std::string_view value);
/// Appends the value that an entry of `_tc_rescued` is the text of, or nothing if it is that of none.
void append_rescued(Kind kind, std::string_view text, std::string& to);
/// For a target's value that its entry of `_tc_rescued` does not go with. Appends one that no source has.
void append_contradicted(Kind kind, std::string_view value, std::string& to);

/// Gives a new column the value that older rows have, if every target can hold that in the column itself.
void set_older_value(Column& column, Cell value);

/// The encoding of a decimal, taken apart.
struct DecimalParts {
  explicit DecimalParts(std::string_view value);

  /// The base-10000 digit that is worth 10000 to this power.
  [[nodiscard]] int digit(int power) const;

  /// Empty for a number, else "NaN", "Infinity" or "-Infinity".
  std::string_view special;
  bool is_negative = false;
  /// The power of the first digit.
  int weight = 0;
  /// Decimal places to show.
  int scale = 0;
  std::string_view digits;
};

inline DecimalParts::DecimalParts(std::string_view value)
    : weight(load_big_endian<std::int16_t>(&value[2])),
      scale(load_big_endian<std::uint16_t>(&value[6])),
      digits(value.substr(8)) {
  const auto sign = load_big_endian<std::uint16_t>(&value[4]);
  is_negative = sign == 0x4000;
  if (sign == 0xC000) special = "NaN";
  if (sign == 0xD000) special = "Infinity";
  if (sign == 0xF000) special = "-Infinity";
}

inline int DecimalParts::digit(int power) const {
  const auto offset = static_cast<std::size_t>(weight - power) * 2;
  return power > weight || offset >= digits.size() ? 0 : load_big_endian<std::int16_t>(&digits[offset]);
}

/// An element as it may stand in an array's text.
[[nodiscard]] std::string quoted_element(std::string_view text);
/// Of an array's text, whatever its dimensions.
[[nodiscard]] std::vector<std::optional<std::string>> all_elements(std::string_view text, char delimiter);
/// The same, but nothing if it has several dimensions or does not start at 1.
[[nodiscard]] std::optional<std::vector<std::optional<std::string>>> split_array(std::string_view text,
                                                                                 char delimiter);

}  // namespace tc
