#include "sources/db2/decode/value.h"

#include <absl/strings/escaping.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "model/value_text.h"
#include "sources/db2/decode/code_page.h"

namespace tc::db2 {
namespace {

using testing::HasSubstr;

constexpr ByteOrder kHighFirst{.is_big_endian = true};

ColumnDefinition typed(const char* type, std::uint32_t length = 0, int scale = 0) {
  return {.type = type, .length = length, .scale = scale};
}

ColumnDefinition text_typed(const char* type, std::uint32_t length, std::uint16_t code_page = kUtf8CodePage) {
  return {.type = type, .length = length, .code_page = code_page};
}

ColumnDefinition as_key(ColumnDefinition column) {
  column.key_place = 1;
  return column;
}

std::string unhexed(std::string_view hex) {
  std::string bytes;
  EXPECT_TRUE(absl::HexStringToBytes(hex, &bytes)) << hex;
  return bytes;
}

std::string stored_value(const ColumnDefinition& column, std::string_view hex, ByteOrder order = kHighFirst) {
  std::string value;
  ValueDecoder(column, order).append(unhexed(hex), value);
  return value;
}

/// What is undecodable starts with a question mark.
std::string value_text(const ColumnDefinition& column, std::string_view value) {
  const Kind kind = ValueDecoder(column, {}).column().kind;
  std::string text;
  append_cell(text, value);
  if (is_undecodable(kind, Cell(text.data()))) return '?' + undecodable_text(kind, value);
  text.clear();
  append_text(kind, value, text);
  return text;
}

struct Stored {
  ColumnDefinition column;
  /// On a big-endian server.
  const char* hex;
  const char* text;
  /// By the server, if it is no string.
  const char* shown = nullptr;
};

// The bytes of DECFLOAT are as in the test cases of the General Decimal Arithmetic.
std::vector<Stored> stored_values() {
  const ColumnDefinition narrow = typed("DECFLOAT", 8);
  const ColumnDefinition wide = typed("DECFLOAT", 16);
  const ColumnDefinition micros = typed("TIMESTAMP", 10, 6);
  const ColumnDefinition picos = typed("TIMESTAMP", 13, 12);
  return {
      {typed("BOOLEAN"), "01", "t", "TRUE"},
      {typed("SMALLINT"), "8000", "-32768", "-32768"},
      {typed("INTEGER"), "00010002", "65538", "65538"},
      {typed("BIGINT"), "7fffffffffffffff", "9223372036854775807", "9223372036854775807"},
      {typed("REAL"), "bfc00000", "-1.5", "-1.50000E+000"},
      {typed("DOUBLE"), "4013333333333333", "4.8", "+4,80000000000000E+000"},
      {typed("DECIMAL", 4, 2), "00050d", "-0.50", "-.5"},
      {typed("DECIMAL", 1), "0d", "0", "-0."},
      {typed("DECIMAL", 17, 3), "10000000000000001f", "10000000000000.001", "10000000000000,0010"},
      {typed("DECIMAL", 31, 5), "9876543210987654321098765432109b", "-98765432109876543210987654.32109",
       "-98765432109876543210987654.32109"},
      {narrow, "a2300000000003d0", "-7.50", "-7.50"},
      {narrow, "a23c0000000003d0", "-7500", "-7.50E+3"},
      {narrow, "6e38ff3fcff3fcff", "9999999999999999", "9999999999999999"},
      {narrow, "263934b9c1e28e56", "1234567890123456", "1234567890123456"},
      {narrow, "a230000000000000", "?-0.00", "-0.00"},
      {narrow, "f800000000000000", "-Infinity", "-INFINITY"},
      {narrow, "7c00000000000000", "NaN", "NAN"},
      {narrow, "fc00000000000000", "?-NaN", "-NaN"},
      {narrow, "7e00000000000000", "?sNaN", "SNAN"},
      {as_key(narrow), "a230000000000000", "-0.00", "-0.00"},
      {wide, "a20780000000000000000000000003d0", "-7.50", "-750E-2"},
      {wide, "2608134b9c1e28e56f3c127177823534", "1234567890123456789012345678901234",
       "1234567890123456789012345678901234"},
      {typed("DATE"), "00010101", "0001-01-01", "0001-01-01"},
      {typed("DATE"), "20240229", "2024-02-29", "2024-02-29"},
      {typed("TIME"), "240000", "24:00:00", "24.00.00"},
      {typed("TIMESTAMP", 7), "20261015131415", "2026-10-15 13:14:15", "2026-10-15 13:14:15.000000"},
      {typed("TIMESTAMP", 9, 3), "202610151314151230", "2026-10-15 13:14:15.123", "2026-10-15-13.14.15.123"},
      {micros, "20261015240000000000", "2026-10-15 24:00:00", "2026-10-15-24.00.00"},
      {as_key(micros), "99991231240000000000", "9999-12-31 24:00:00", "9999-12-31-24.00.00.000000"},
      {picos, "20261015131415123456700000", "2026-10-15 13:14:15.1234567", "2026-10-15-13.14.15.1234567"},
      {picos, "20261015131415000000000010", "2026-10-15 13:14:15.00000000001",
       "2026-10-15-13.14.15.000000000010"},
      {as_key(picos), "20261015131415120000000000", "2026-10-15 13:14:15.12", "2026-10-15-13.14.15.12"},
      {text_typed("CHARACTER", 4), "c3a92020", "é  "},
      {text_typed("VARCHAR", 4), "c328", "?\\xc328"},
      {text_typed("VARCHAR", 4, 0), "c328", "\\xc328"},
      {text_typed("VARCHAR", 4, 1252), "80e9", "€é"},
      {text_typed("CLOB", 4, 943), "93fa967b", "日本"},
      {text_typed("GRAPHIC", 3, 1200), "d83dde000020", "😀 "},
      {text_typed("DBCLOB", 3, 1200), "d83d", "?\\xd83d"},
      {text_typed("VARGRAPHIC", 3, 1385), "d6d0", "中"},
      {typed("XML"), "3c612f3e", "<a/>"},
      {typed("BLOB", 9), "", "\\x"},
  };
}

TEST(Db2Value, GivesTheSameBytesFromTheLogAndFromText) {
  for (const auto& [column, hex, text, shown] : stored_values()) {
    SCOPED_TRACE(hex);
    const std::string value = stored_value(column, hex);
    EXPECT_EQ(value_text(column, value), text);
    if (shown == nullptr) continue;
    const ValueDecoder decoder(column, {});
    std::string again;
    decoder.append_shown(shown, again);
    EXPECT_EQ(again, value);

    // As a target's rows are read back.
    again.clear();
    if (text[0] == '?') {
      append_rescued(decoder.column().kind, &text[1], again);
    } else {
      append_exactly(decoder.column().kind, text, again);
    }
    EXPECT_EQ(again, value);

    std::string bytes = unhexed(hex);
    const bool is_packed =
        column.type == "DECIMAL" || column.type == "DATE" || column.type.starts_with("TIME");
    if (!is_packed) std::ranges::reverse(bytes);
    EXPECT_EQ(stored_value(column, absl::BytesToHexString(bytes), {}), value);
  }
}

TEST(Db2Value, RefusesBytesThatAreNoValue) {
  const ColumnDefinition seconds = typed("TIMESTAMP", 7);
  for (const auto& [column, hex] : std::to_array<std::pair<ColumnDefinition, const char*>>({
           {typed("BOOLEAN"), "02"},
           {typed("INTEGER"), "0001"},
           {typed("REAL"), "7fc00000"},
           {typed("DECIMAL", 3), "1a3c"},
           {typed("DECIMAL", 3), "1234"},
           {typed("DECIMAL", 2), "123c"},
           {typed("DATE"), "20230229"},
           {typed("DATE"), "00000101"},
           {typed("DATE"), "2023010a"},
           {typed("TIME"), "240001"},
           {typed("TIME"), "126000"},
           {typed("TIMESTAMP", 8, 2), "2026101524000001"},
           {as_key(seconds), "20261015240000"},
           {text_typed("VARCHAR", 1), "6162"},
           {typed("VECTOR"), "00000000"},
       })) {
    EXPECT_THROW(std::ignore = stored_value(column, hex), Malformed) << column.type << ' ' << hex;
  }
}

TEST(Db2Value, ReadsTheCatalogsConstants) {
  const auto constant = [](const ColumnDefinition& column, std::string_view sql) {
    std::string value;
    return ValueDecoder(column, {}).append_constant(sql, value) ? value_text(column, value)
                                                                : "refused" + value;
  };
  EXPECT_EQ(constant(text_typed("CHARACTER", 6), "'é''s'"), "é's  ");
  EXPECT_EQ(constant(text_typed("CHARACTER", 3, 819), "'é'"), "é  ");
  EXPECT_EQ(constant(text_typed("GRAPHIC", 2, 1200), "G'日'"), "日 ");
  EXPECT_EQ(constant(text_typed("CHARACTER", 2, 0), "x'ff'"), "\\xff20");
  EXPECT_EQ(constant(typed("BINARY", 2), "BX'FF'"), "\\xff00");
  EXPECT_EQ(constant(typed("BLOB", 9), R"sql("SYSIBM"."BLOB"('()'))sql"), "\\x2829");
  EXPECT_EQ(constant(typed("DECIMAL", 5, 2), R"sql("APP"."MONEY"(-1.5))sql"), "-1.50");
  EXPECT_EQ(constant(typed("DATE"), "'0001-01-01'"), "0001-01-01");
  EXPECT_EQ(constant(typed("DATE"), "'10/15/2026'"), "refused");
  EXPECT_EQ(constant(typed("TIMESTAMP", 10, 6), "CURRENT TIMESTAMP"), "refused");
  EXPECT_EQ(constant(text_typed("VARCHAR", 9), "USER"), "refused");
  EXPECT_EQ(constant(text_typed("VARCHAR", 9), "'a' || 'b'"), "refused");
  EXPECT_EQ(constant(typed("DECIMAL", 5, 2), "1.234"), "refused");
}

TEST(Db2Value, FillsInSystemDefaults) {
  const auto system_default = [](const ColumnDefinition& column) {
    std::string value;
    ValueDecoder(column, {}).append_system_default(value);
    return value_text(column, value);
  };
  EXPECT_EQ(system_default(typed("DECIMAL", 5, 2)), "0.00");
  EXPECT_EQ(system_default(text_typed("CHARACTER", 2)), "  ");
  EXPECT_EQ(system_default(text_typed("GRAPHIC", 1, 941)), "\u3000");
  EXPECT_EQ(system_default(text_typed("VARCHAR", 2)), "");
  EXPECT_THROW(std::ignore = system_default(typed("DATE")), Malformed);
}

TEST(Db2Value, SaysWhyAColumnCannotBeDecoded) {
  const auto problem = [](const ColumnDefinition& column) { return ValueDecoder(column, {}).problem(); };
  EXPECT_THAT(problem(text_typed("LONG VARCHAR", 32'700)), HasSubstr("length"));
  EXPECT_THAT(problem(typed("ST_POINT")), HasSubstr("structured"));
  EXPECT_THAT(problem(typed("DECIMAL", 32)), HasSubstr("DECIMAL(32,0)"));
  EXPECT_THAT(problem(text_typed("VARCHAR", 1, 37)), HasSubstr("code page 37"));
}

TEST(Db2Value, HasATableForEachCodePageThatItTakes) {
  for (std::uint16_t number = 0; number < 6000; ++number) {
    const CodePage* page = CodePage::numbered(number);
    if (page == nullptr) continue;
    std::string text;
    EXPECT_TRUE(page->append(page->encode("a").value_or(""), text) && text == "a") << number;
  }
}

}  // namespace
}  // namespace tc::db2
