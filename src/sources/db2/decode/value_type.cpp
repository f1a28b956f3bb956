// What a ValueDecoder makes of a column's row in the catalog.

#include <algorithm>
#include <array>
#include <format>

#include "sources/db2/decode/code_page.h"
#include "sources/db2/decode/moment.h"
#include "sources/db2/decode/value.h"

namespace tc::db2 {

ValueDecoder::ValueDecoder(const ColumnDefinition& column, ByteOrder order)
    : is_key_(column.key_place > 0), order_(order), declared_type_(column.type) {
  if (column.type == "LONG VARCHAR" || column.type == "LONG VARGRAPHIC") {
    problem_ = std::format("has the type {}, whose length the log does not hold", column.type);
  } else if (column.type == "VECTOR") {
    problem_ = "has the type VECTOR, whose form in the log is not documented";
  } else if (!choose_plain(column) && !choose_scaled(column) && !choose_string(column)) {
    problem_ = std::format("has the type {}, which is a structured type or is not known", declared_type_);
  }
  if (!problem_.empty()) family_ = Family::none;
}

bool ValueDecoder::choose_plain(const ColumnDefinition& column) {
  struct Plain {
    std::string_view name;
    Family family;
    Kind kind;
    std::size_t width;
  };
  static constexpr auto kPlain = std::to_array<Plain>({
      {"BOOLEAN", Family::boolean, Kind::boolean, 1},
      {"SMALLINT", Family::int16, Kind::int16, 2},
      {"INTEGER", Family::int32, Kind::int32, 4},
      {"BIGINT", Family::int64, Kind::int64, 8},
      {"REAL", Family::float32, Kind::float32, 4},
      {"DOUBLE", Family::float64, Kind::float64, 8},
      {"DATE", Family::date, Kind::date, kDateBytes},
      {"TIME", Family::time, Kind::text, kTimeBytes},
  });
  const auto* plain = std::ranges::find(kPlain, column.type, &Plain::name);
  if (plain == kPlain.end()) return false;
  family_ = plain->family;
  kind_ = plain->kind;
  width_ = plain->width;
  return true;
}

bool ValueDecoder::choose_scaled(const ColumnDefinition& column) {
  if (column.type == "DECIMAL") {
    declared_type_ = std::format("DECIMAL({},{})", column.length, column.scale);
    family_ = Family::decimal;
    kind_ = Kind::decimal;
    shape_ = {.precision = static_cast<int>(column.length), .scale = column.scale};
    width_ = (column.length / 2) + 1;
    return shape_.precision >= 1 && shape_.precision <= 31 && shape_.scale >= 0 &&
           shape_.scale <= shape_.precision;
  }
  // Its LENGTH is in bytes.
  if (column.type == "DECFLOAT" && (column.length == 8 || column.length == 16)) {
    declared_type_ = column.length == 8 ? "DECFLOAT(16)" : "DECFLOAT(34)";
    family_ = Family::decfloat;
    kind_ = is_key_ ? Kind::text : Kind::decimal;
    width_ = column.length;
    return true;
  }
  if (column.type != "TIMESTAMP") return false;
  declared_type_ = std::format("TIMESTAMP({})", column.scale);
  if (column.scale < 0 || column.scale > 12) return false;
  family_ = Family::timestamp;
  kind_ = is_key_ && column.scale > 6 ? Kind::text : Kind::timestamp;
  width_ = kDateBytes + kTimeBytes + static_cast<std::size_t>((column.scale + 1) / 2);
  return true;
}

bool ValueDecoder::choose_string(const ColumnDefinition& column) {
  /// What LENGTH counts.
  enum class Unit : std::uint8_t { octet, character, double_byte };
  struct String {
    std::string_view name;
    Storage storage;
    Unit unit;
  };
  static constexpr auto kStrings = std::to_array<String>({
      {"BINARY", Storage::fixed, Unit::octet},
      {"VARBINARY", Storage::varying, Unit::octet},
      {"BLOB", Storage::lob, Unit::octet},
      {"CHARACTER", Storage::fixed, Unit::character},
      {"VARCHAR", Storage::varying, Unit::character},
      {"CLOB", Storage::lob, Unit::character},
      {"GRAPHIC", Storage::fixed, Unit::double_byte},
      {"VARGRAPHIC", Storage::varying, Unit::double_byte},
      {"DBCLOB", Storage::lob, Unit::double_byte},
      {"XML", Storage::xml, Unit::character},
  });
  const auto* string = std::ranges::find(kStrings, column.type, &String::name);
  if (string == kStrings.end()) return false;
  storage_ = string->storage;
  family_ = Family::text;
  if (storage_ == Storage::xml) {
    most_bytes_ = SIZE_MAX;
    code_page_ = CodePage::numbered(kUtf8CodePage);
    return true;
  }
  const bool is_graphic = string->unit == Unit::double_byte;
  declared_type_ = std::format("{}({})", column.type == "CHARACTER" ? "CHAR" : string->name, column.length);
  most_bytes_ = std::size_t{column.length} * (is_graphic ? 2 : 1);
  if (storage_ == Storage::fixed) width_ = most_bytes_;
  if (string->unit == Unit::octet || (column.code_page == 0 && !is_graphic)) {
    family_ = Family::binary;
    kind_ = Kind::binary;
    blank_ = string->unit == Unit::octet ? '\0' : ' ';
    if (string->unit == Unit::character) declared_type_ += " FOR BIT DATA";
    return width_ > 0;
  }
  const std::uint16_t number =
      is_graphic && column.code_page == kUtf8CodePage ? kUtf16CodePage : column.code_page;
  code_page_ = CodePage::numbered(number);
  if (code_page_ != nullptr)
    blank_ = code_page_->encode(is_graphic && number != kUtf16CodePage ? "\u3000" : " ").value_or("");
  if (blank_.empty()) problem_ = std::format("has the code page {}, which is not known", number);
  return width_ > 0;
}

Column ValueDecoder::column() const {
  return {.kind = kind_, .shape = shape_, .declared_type = declared_type_};
}

}  // namespace tc::db2
