// From the bytes that Oracle stores for a value to those of a cell.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/schema.h"
#include "sources/oracle/decode/moment.h"

namespace tc::oracle {

/// COL$.TYPE#
enum class TypeId : std::uint16_t {  // NOLINT(performance-enum-size): it also holds those that are not known
  varchar2 = 1,
  number = 2,
  long_text = 8,
  date = 12,
  raw = 23,
  long_raw = 24,
  rowid = 69,
  character = 96,
  binary_float = 100,
  binary_double = 101,
  clob = 112,
  blob = 113,
  json = 119,
  timestamp = 180,
  timestamp_tz = 181,
  year_to_month = 182,
  day_to_second = 183,
  urowid = 208,
  timestamp_ltz = 231,
  boolean = 252,
};

/// A column's type, as COL$ has it.
struct ValueType {
  TypeId id = TypeId::raw;
  /// In bytes.
  std::uint32_t length = 0;
  std::optional<int> precision;
  std::optional<int> scale;
  std::uint16_t charset = 0;
  bool is_national = false;
  /// DBTIMEZONE, in which a TIMESTAMP WITH LOCAL TIME ZONE is stored: +02:00, or a region's name.
  std::string database_zone;
};

class Charset;

/// Safe on any thread.
class ValueDecoder {
 public:
  /// A key's value must be held whole by its own column in every target, so a time that may not be is text.
  ValueDecoder(const ValueType& type, bool is_key);

  /// Why no value can be decoded, as in "has the type 121, which is not known". Empty if they can.
  [[nodiscard]] const std::string& problem() const { return problem_; }
  /// With its kind, shape and declared type, and nothing else.
  [[nodiscard]] Column column() const;
  /// Appends the value of a cell, without its length. `stored` is not NULL. For a LOB it is the content, and
  /// can be empty. Throws Malformed for bytes that are no value of the type.
  void append(std::string_view stored, std::string& to) const;

 private:
  void choose_number();
  void choose_charset();
  void choose_time();
  void append_number(std::string_view stored, std::string& to) const;
  void append_time(const Moment& moment, std::string& to) const;

  ValueType type_;
  bool is_key_;
  Kind kind_ = Kind::text;
  Shape shape_;
  const Charset* charset_ = nullptr;
  DatabaseZone zone_;
  std::string problem_;
};

/// A stored NUMBER that is whole, modulo 2^64. Throws Malformed.
[[nodiscard]] std::int64_t whole_number(std::string_view stored);

}  // namespace tc::oracle
