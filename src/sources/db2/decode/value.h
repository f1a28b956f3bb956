// From the bytes that Db2 stores for a value to those of a cell.
#pragma once

#include <string>
#include <string_view>

#include "model/byte_order.h"
#include "sources/db2/decode/definition.h"

namespace tc::db2 {

class CodePage;
struct Number;

/// Safe on any thread. What appends gives the value of a cell, without its length, and throws Malformed.
class ValueDecoder {
 public:
  enum class Storage : std::uint8_t { fixed, varying, lob, xml };

  /// A key's value must be held whole by its own column in every target, so a time that may not be is text.
  ValueDecoder(const ColumnDefinition& column, ByteOrder order);

  /// Why no value can be decoded, as in "has the type VECTOR, which is not known". Empty if they can.
  [[nodiscard]] const std::string& problem() const { return problem_; }
  /// With its kind, shape and declared type, and nothing else.
  [[nodiscard]] Column column() const;
  [[nodiscard]] Storage storage() const { return storage_; }
  /// Of its slot in a row, without the byte for NULL.
  [[nodiscard]] std::size_t width() const { return width_; }

  /// For a LOB or XML, `stored` is the whole content.
  void append(std::string_view stored, std::string& to) const;
  /// Zero, blanks or nothing, as COMPRESS SYSTEM DEFAULT leaves them out.
  void append_system_default(std::string& to) const;
  /// Of an SQL constant of the catalog. False, with nothing appended, if it is not understood.
  [[nodiscard]] bool append_constant(std::string_view sql, std::string& to) const;
  /// Of the server's own text for a number, boolean, date or time. It gives the same bytes as `append`.
  void append_shown(std::string_view text, std::string& to) const;

 private:
  enum class Family : std::uint8_t {
    none,
    boolean,
    int16,
    int32,
    int64,
    float32,
    float64,
    decimal,
    decfloat,
    date,
    time,
    timestamp,
    binary,
    text,
  };

  /// Each is false for a type that is not of its sort.
  bool choose_plain(const ColumnDefinition& column);
  bool choose_scaled(const ColumnDefinition& column);
  bool choose_string(const ColumnDefinition& column);
  void append_number(const Number& number, std::string& to) const;
  void append_padded(std::string stored, std::string& to) const;

  Family family_ = Family::none;
  Storage storage_ = Storage::fixed;
  Kind kind_ = Kind::text;
  bool is_key_;
  ByteOrder order_;
  /// A slot that is not the value itself holds an offset and a length.
  std::size_t width_ = 4;
  /// Of a string.
  std::size_t most_bytes_ = 0;
  const CodePage* code_page_ = nullptr;
  Shape shape_;
  /// What a string of fixed length is filled with, as stored.
  std::string blank_;
  std::string declared_type_;
  std::string problem_;
};

}  // namespace tc::db2
