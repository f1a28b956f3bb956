#include <absl/strings/escaping.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/row.h"
#include "model/value_text.h"
#include "sources/postgres/decode/charset.h"

namespace tc::pgsource {
namespace {

TEST(TextValue, GivesTheBytesThatTheServerSends) {
  // Each value's text and the result of its type's send function, both from PostgreSQL 18.
  const std::vector<std::tuple<Kind, std::string_view, std::string_view>> samples{
      {Kind::boolean, "t", "01"},
      {Kind::boolean, "f", "00"},
      {Kind::int16, "-32768", "8000"},
      {Kind::int32, "2147483647", "7fffffff"},
      {Kind::int64, "-9223372036854775808", "8000000000000000"},
      {Kind::float32, "1e-45", "00000001"},
      {Kind::float32, "-0", "80000000"},
      {Kind::float32, "NaN", "7fc00000"},
      {Kind::float32, "3.4028235e+38", "7f7fffff"},
      {Kind::float64, "5e-324", "0000000000000001"},
      {Kind::float64, "0.1", "3fb999999999999a"},
      {Kind::float64, "-Infinity", "fff0000000000000"},
      {Kind::float64, "NaN", "7ff8000000000000"},
      {Kind::decimal, "0", "0000000000000000"},
      {Kind::decimal, "0.000", "0000000000000003"},
      {Kind::decimal, "-0.01", "0001ffff400000020064"},
      {Kind::decimal, "10000", "00010001000000000001"},
      {Kind::decimal, "1.50", "000200000000000200011388"},
      {Kind::decimal, "0.00000000000000000001", "0001fffb000000140001"},
      {Kind::decimal, "123456789012345678901234567890.000000001",
       "000b000700000009000c0d801ed204d2162e23340d801ed20000000003e8"},
      {Kind::decimal, "NaN", "00000000c0000000"},
      {Kind::decimal, "Infinity", "00000000d0000020"},
      {Kind::decimal, "-Infinity", "00000000f0000020"},
      {Kind::date, "2000-01-01", "00000000"},
      {Kind::date, "0044-03-15 BC", "fff49d7b"},
      {Kind::date, "4714-11-24 BC", "ffda97a7"},
      {Kind::date, "5874897-12-31", "7fda970c"},
      {Kind::date, "infinity", "7fffffff"},
      {Kind::date, "-infinity", "80000000"},
      {Kind::timestamp, "1969-12-31 23:59:59.999999", "fffca2fec4c81fff"},
      {Kind::timestamp, "294276-12-31 23:59:59.999999", "7fffff5bb3b29fff"},
      {Kind::timestamp, "2026-01-01 00:00:00.5", "0002ea470af00120"},
      {Kind::timestamp, "infinity", "7fffffffffffffff"},
      {Kind::timestamptz, "1582-10-10 12:00:00+00", "ffd139426fbed000"},
      {Kind::timestamptz, "0001-12-31 23:59:59.25+00 BC", "ff1fe2ffc590ee50"},
      {Kind::timestamptz, "-infinity", "8000000000000000"},
      {Kind::uuid, "c4ca4238-a0b9-2382-0dcc-509a6f75849b", "c4ca4238a0b923820dcc509a6f75849b"},
      {Kind::binary, "\\x", ""},
      {Kind::binary, "\\x00ff", "00ff"},
  };
  for (const auto& [kind, text, hex] : samples) {
    std::string bytes;
    append_parsed(kind, text, bytes);
    EXPECT_EQ(absl::BytesToHexString(bytes), hex) << text;
    std::string again;
    if (kind == Kind::decimal) append_decimal_text(bytes, again);
    if (kind == Kind::uuid) append_uuid_text(bytes, again);
    if (kind >= Kind::date && kind <= Kind::timestamptz) append_time_text(kind, bytes, again);
    EXPECT_EQ(again, kind >= Kind::decimal && kind <= Kind::uuid ? text : "");
  }
}

TEST(TextValue, OtherTextIsRefusedAndNotQuoted) {
  const std::vector<std::pair<Kind, std::string_view>> samples{{Kind::int16, "32768"},
                                                               {Kind::boolean, "yes"},
                                                               {Kind::decimal, "1e5"},
                                                               {Kind::date, "03/15/2026"},
                                                               {Kind::timestamptz, "2026-01-01 00:00:00+02"},
                                                               {Kind::timestamp, "999999-01-01 00:00:00"},
                                                               {Kind::binary, "\\001"}};
  for (const auto& [kind, text] : samples) {
    std::string bytes;
    EXPECT_THAT([&] { append_parsed(kind, text, bytes); },
                testing::ThrowsMessage<Error>(testing::Not(testing::HasSubstr(text))));
  }
}

std::string decoded(const Charset& charset, std::string_view text) {
  std::string result;
  charset.append(text, result);
  return result;
}

TEST(Charset, MarksWhatItCannotDecode) {
  std::vector<std::string> upper_half(128);
  upper_half[0] = "€";
  const Charset single = Charset::single_byte(upper_half);
  EXPECT_EQ(decoded(single, "5\x80"), "5€");
  EXPECT_EQ(decoded(single, "\x80\x81"), Cell::kUndecodable + std::string("\x80\x81"));
  EXPECT_EQ(decoded(Charset::unchecked(), "é"), "é");
  EXPECT_EQ(decoded(Charset::unchecked(), "\xE9"), Cell::kUndecodable + std::string("\xE9"));
}

}  // namespace
}  // namespace tc::pgsource
