#include "sources/oracle/decode/value.h"

#include <absl/strings/escaping.h>

#include <format>
#include <iterator>
#include <limits>
#include <utility>

#include "model/malformed.h"
#include "model/value_text.h"
#include "sources/oracle/decode/address.h"
#include "sources/oracle/decode/charset.h"
#include "sources/oracle/decode/json.h"
#include "sources/oracle/decode/number.h"

namespace tc::oracle {
namespace {

constexpr int kMostNumberDigits = 38;
constexpr int kMicroDigits = 6;
constexpr unsigned kBlockNumberBits = 22;

std::string number_declaration(const ValueType& type) {
  if (!type.scale) return type.precision ? std::format("FLOAT({})", *type.precision) : "NUMBER";
  if (!type.precision) return std::format("NUMBER(*,{})", *type.scale);
  return std::format("NUMBER({},{})", *type.precision, *type.scale);
}

/// The length of text is in bytes, which it has no fewer of than characters.
std::string text_declaration(std::string_view name, const ValueType& type) {
  constexpr std::uint16_t kTwoByteCharset = 2000;
  return std::format("{}{}({})", type.is_national ? "N" : "", name,
                     type.length / (type.charset == kTwoByteCharset ? 2 : 1));
}

std::string type_declaration(const ValueType& type) {
  const int fraction = type.scale.value_or(kMicroDigits);
  switch (type.id) {
    case TypeId::varchar2:
      return text_declaration("VARCHAR2", type);
    case TypeId::character:
      return text_declaration("CHAR", type);
    case TypeId::number:
      return number_declaration(type);
    case TypeId::long_text:
      return "LONG";
    case TypeId::date:
      return "DATE";
    case TypeId::raw:
      return std::format("RAW({})", type.length);
    case TypeId::long_raw:
      return "LONG RAW";
    case TypeId::rowid:
      return "ROWID";
    case TypeId::urowid:
      return "UROWID";
    case TypeId::binary_float:
      return "BINARY_FLOAT";
    case TypeId::binary_double:
      return "BINARY_DOUBLE";
    case TypeId::clob:
      return type.is_national ? "NCLOB" : "CLOB";
    case TypeId::blob:
      return "BLOB";
    case TypeId::json:
      return "JSON";
    case TypeId::timestamp:
      return std::format("TIMESTAMP({})", fraction);
    case TypeId::timestamp_tz:
      return std::format("TIMESTAMP({}) WITH TIME ZONE", fraction);
    case TypeId::timestamp_ltz:
      return std::format("TIMESTAMP({}) WITH LOCAL TIME ZONE", fraction);
    case TypeId::year_to_month:
      return std::format("INTERVAL YEAR({}) TO MONTH", type.precision.value_or(2));
    case TypeId::day_to_second:
      return std::format("INTERVAL DAY({}) TO SECOND({})", type.precision.value_or(2), fraction);
    case TypeId::boolean:
      return "BOOLEAN";
  }
  return std::format("type {}", std::to_underlying(type.id));
}

void append_as_undecodable(std::string_view stored, std::string& to) { (to += Cell::kUndecodable) += stored; }

template <class T>
void append_integer(const Number& number, std::string& to) {
  require(number.fits(std::numeric_limits<T>::digits10, 0), "a NUMBER does not fit its column");
  append_big_endian(to, static_cast<T>(number.whole()));
}

/// A data object, a block's address and a slot. The restricted form lacks the first.
void append_stored_rowid(std::string_view stored, std::string& to) {
  require(stored.size() == 10 || stored.size() == 6, "a ROWID has the wrong length");
  const RowAddress row{.block = load_big_endian<Dba>(stored.end() - 6),
                       .slot = load_big_endian<std::uint16_t>(stored.end() - 2)};
  to += stored.size() == 10 ? row.rowid(load_big_endian<ObjectId>(stored.begin()))
                            : std::format("{:08X}.{:04X}.{:04X}", row.block % (1U << kBlockNumberBits),
                                          row.slot, row.block >> kBlockNumberBits);
}

/// The first byte tells a physical address from the key of an index-organized table.
void append_stored_urowid(std::string_view stored, std::string& to) {
  if (stored.starts_with('\1') && stored.size() == 13) {
    const Dba file = load_big_endian<std::uint16_t>(&stored[5]);
    const auto block = load_big_endian<Dba>(&stored[7]);
    if (file >> (32 - kBlockNumberBits) != 0 || block >> kBlockNumberBits != 0)
      return append_as_undecodable(stored, to);
    const RowAddress row{.block = file << kBlockNumberBits | block,
                         .slot = load_big_endian<std::uint16_t>(&stored[11])};
    to += row.rowid(load_big_endian<ObjectId>(&stored[1]));
    return;
  }
  if (!stored.starts_with('\2')) return append_as_undecodable(stored, to);
  const std::string digits = absl::Base64Escape(stored.substr(1));
  (to += '*') += digits.substr(0, digits.find('='));
}

}  // namespace

ValueDecoder::ValueDecoder(const ValueType& type, bool is_key) : type_(type), is_key_(is_key) {
  switch (type.id) {
    case TypeId::number:
      choose_number();
      return;
    case TypeId::varchar2:
    case TypeId::character:
    case TypeId::long_text:
    case TypeId::clob:
      choose_charset();
      return;
    case TypeId::date:
    case TypeId::timestamp:
    case TypeId::timestamp_tz:
    case TypeId::timestamp_ltz:
      choose_time();
      return;
    case TypeId::raw:
    case TypeId::long_raw:
    case TypeId::blob:
      kind_ = Kind::binary;
      return;
    case TypeId::binary_float:
      kind_ = Kind::float32;
      return;
    case TypeId::binary_double:
      kind_ = Kind::float64;
      return;
    case TypeId::boolean:
      kind_ = Kind::boolean;
      return;
    case TypeId::rowid:
    case TypeId::urowid:
    case TypeId::json:
    case TypeId::year_to_month:
    case TypeId::day_to_second:
      return;
  }
  problem_ = std::format("has the type {}, which is not known", std::to_underlying(type.id));
}

void ValueDecoder::choose_number() {
  kind_ = Kind::decimal;
  // The precision of a FLOAT, which has no scale, is in bits.
  if (!type_.scale) return;
  const int precision = type_.precision.value_or(kMostNumberDigits);
  const int scale = *type_.scale;
  if (precision < 1 || precision > kMostNumberDigits || scale < -84 || scale > 127) {
    problem_ = std::format("has the type {}, which is not known", number_declaration(type_));
  } else if (scale == 0 && precision <= 18) {
    kind_ = precision <= 4 ? Kind::int16 : precision <= 9 ? Kind::int32 : Kind::int64;
  } else {
    shape_ = {.precision = precision, .scale = scale};
  }
}

void ValueDecoder::choose_charset() {
  charset_ = Charset::numbered(type_.charset);
  if (charset_ == nullptr) {
    problem_ = std::format("has the character set {}, which is not known", type_.charset);
  } else if (type_.id == TypeId::clob) {
    charset_ = &charset_->of_lobs();
  }
}

void ValueDecoder::choose_time() {
  const bool has_zone = type_.id == TypeId::timestamp_tz || type_.id == TypeId::timestamp_ltz;
  const bool may_not_fit = type_.id == TypeId::timestamp_tz || type_.scale.value_or(0) > kMicroDigits;
  kind_ = is_key_ && may_not_fit ? Kind::text : has_zone ? Kind::timestamptz : Kind::timestamp;
  if (type_.id != TypeId::timestamp_ltz) return;
  if (const auto zone = DatabaseZone::named(type_.database_zone)) {
    zone_ = *zone;
  } else {
    problem_ = std::format("is stored in the time zone \"{}\", which this system's tzdata lacks",
                           type_.database_zone);
  }
}

Column ValueDecoder::column() const {
  return {.kind = kind_, .shape = shape_, .declared_type = type_declaration(type_)};
}

void ValueDecoder::append(std::string_view stored, std::string& to) const {
  require(problem_.empty(), "a value has a type that cannot be decoded");
  switch (type_.id) {
    case TypeId::number:
      return append_number(stored, to);
    case TypeId::varchar2:
    case TypeId::character:
    case TypeId::long_text:
    case TypeId::clob:
      if (!charset_->append(stored, to)) append_as_undecodable(stored, to);
      return;
    case TypeId::date:
      require(stored.size() == 7, "a DATE has the wrong length");
      [[fallthrough]];
    case TypeId::timestamp:
      return append_time(read_timestamp(stored), to);
    case TypeId::timestamp_tz:
      return append_time(read_zoned_timestamp(stored), to);
    case TypeId::timestamp_ltz:
      return append_time(zone_.read(stored), to);
    case TypeId::year_to_month:
      return append_year_to_month(stored, IntervalStyle::sql, to);
    case TypeId::day_to_second:
      return append_day_to_second(stored, IntervalStyle::sql, to);
    case TypeId::binary_float:
      return append_binary_float(stored, to);
    case TypeId::binary_double:
      return append_binary_double(stored, to);
    case TypeId::rowid:
      return append_stored_rowid(stored, to);
    case TypeId::urowid:
      return append_stored_urowid(stored, to);
    case TypeId::json:
      if (!append_oson(stored, to)) append_as_undecodable(stored, to);
      return;
    case TypeId::boolean:
      require(stored.size() == 1 && (stored[0] == 0 || stored[0] == 1), "a BOOLEAN is out of range");
      [[fallthrough]];
    case TypeId::raw:
    case TypeId::long_raw:
    case TypeId::blob:
      to += stored;
  }
}

void ValueDecoder::append_number(std::string_view stored, std::string& to) const {
  const Number number(stored);
  if (kind_ == Kind::int16) return append_integer<std::int16_t>(number, to);
  if (kind_ == Kind::int32) return append_integer<std::int32_t>(number, to);
  if (kind_ == Kind::int64) return append_integer<std::int64_t>(number, to);
  if (shape_.precision == 0) return number.append_decimal(std::nullopt, to);
  if (number.fits(shape_.precision, shape_.scale)) return number.append_decimal(shape_.scale, to);
  // Without a precision, as in an INTEGER, Oracle takes more than 38 digits.
  require(!type_.precision && !is_key_, "a NUMBER does not fit its column");
  to += Cell::kUndecodable;
  if (!number.is_infinite()) return number.append_digits(to);
  to += number.is_negative() ? "-~" : "~";
}

void ValueDecoder::append_time(const Moment& moment, std::string& to) const {
  const CivilTime& time = moment.local;
  if (kind_ != Kind::text) {
    const int offset = moment.offset_minutes.value_or(0);
    append_big_endian(to, time.cut_us() - (offset * std::int64_t{60'000'000}));
    if (time.nanos % 1000 == 0 && offset == 0 && !moment.region && time.is_in_calendar()) return;
    // Only whole seconds are still apart from all others once they are cut.
    require(!is_key_ || (time.year != 0 && time.nanos == 0 && (type_.id == TypeId::date || type_.scale == 0)),
            "a key has a time that no target can hold");
  }
  append_exact_text(time, moment.offset_minutes, to);
  if (moment.region) std::format_to(std::back_inserter(to), " [region {}]", *moment.region);
}

std::int64_t whole_number(std::string_view stored) { return Number(stored).whole(); }

}  // namespace tc::oracle
