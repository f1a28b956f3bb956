// A record is a run of change vectors, each a header and a list of fields. All of this throws Malformed.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "sources/oracle/decode/dialect.h"

namespace tc::oracle {

/// A vector's layer and code.
enum class Opcode : std::uint16_t {
  undo = 0x0501,
  begin = 0x0502,
  end = 0x0504,
  undone = 0x0506,
  undone_first = 0x050B,
  index_undo = 0x0A16,
  row_undo = 0x0B01,
  lob_marker = 0x0B11,
  loaded_block = 0x1301,
  unlogged_blocks = 0x1302,
  ddl = 0x1801,
  lob_edit = 0x1A02,
  lob_block = 0x1A06,
};

constexpr std::uint8_t kIndexLayer = 10;
constexpr std::uint8_t kRowLayer = 11;

[[nodiscard]] inline Opcode opcode_at(std::string_view bytes, std::size_t at) {
  return static_cast<Opcode>(ByteOrder{.is_big_endian = true}.u16(bytes, at));
}

/// Reads a vector's fields in order.
class Fields {
 public:
  Fields() = default;
  /// Of the list at the start of `bytes`.
  Fields(std::string_view bytes, const Dialect& dialect) : dialect_(dialect) {
    const std::size_t list = dialect.u16(bytes, 0);
    require(list >= 2 && list % 2 == 0 && padded(list) <= bytes.size(), "a vector's list of fields is wrong");
    std::size_t size = padded(list);
    length_ = bytes.data() + 2;
    end_ = bytes.data() + list;
    data_ = bytes.data() + size;
    for (const char* at = length_; at < end_; at += 2) size += padded(length(at));
    require(size <= bytes.size(), "a vector runs past the end of its record");
    bytes_ = bytes.substr(0, size);
  }
  /// A list of these, as the constructor takes it.
  [[nodiscard]] static std::string pack(std::span<const std::string> fields, const Dialect& dialect);

  /// The list and all fields.
  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] bool empty() const { return length_ == end_; }
  [[nodiscard]] std::size_t left() const { return static_cast<std::size_t>(end_ - length_) / 2; }
  [[nodiscard]] std::string_view peek() const {
    require(!empty(), "a vector lacks a field");
    return {data_, length(length_)};
  }
  std::string_view next() {
    const std::string_view field = peek();
    length_ += 2;
    data_ += padded(field.size());
    return field;
  }
  /// Counted from 1 at the next one.
  [[nodiscard]] std::string_view operator[](std::size_t number) const {
    Fields rest = *this;
    while (--number > 0) rest.next();
    return rest.peek();
  }

 private:
  [[nodiscard]] static std::size_t padded(std::size_t size) { return (size + 3) & ~std::size_t{3}; }
  [[nodiscard]] std::size_t length(const char* at) const {
    return dialect_.ordered(from_bytes<std::uint16_t>({at, 2}));
  }

  Dialect dialect_;
  std::string_view bytes_;
  const char* length_ = nullptr;
  const char* end_ = nullptr;
  const char* data_ = nullptr;
};

class Vector {
 public:
  Vector() = default;
  /// Takes it off the start of `rest`.
  Vector(std::string_view& rest, const Dialect& dialect)
      : header_(slice(rest, 0, dialect.vector_header_bytes())),
        fields_(rest.substr(header_.size()), dialect) {
    rest.remove_prefix(header_.size() + fields_.bytes().size());
  }

  [[nodiscard]] Opcode opcode() const { return opcode_at(header_, 0); }
  [[nodiscard]] std::uint8_t layer() const { return byte_at(header_, 0); }
  [[nodiscard]] std::uint8_t code() const { return byte_at(header_, 1); }
  [[nodiscard]] Dba block() const { return dialect().u32(header_, 8); }
  [[nodiscard]] ObjectId data_object() const {
    return ObjectId{dialect().u16(header_, 6)} << 16U | dialect().u16(header_, 22);
  }
  [[nodiscard]] std::uint16_t container() const {
    return header_.size() > 24 ? dialect().u16(header_, 24) : 0;
  }
  /// Its fields cannot be read.
  [[nodiscard]] bool is_encrypted() const { return (byte_at(header_, 21) & 0x80U) != 0; }
  /// For one on an undo block or an undo header.
  [[nodiscard]] std::uint16_t undo_segment() const {
    const std::uint16_t block_class = dialect().u16(header_, 2);
    require(block_class >= 15, "a transaction's vector is on no undo segment");
    return static_cast<std::uint16_t>((block_class - 15) / 2);
  }
  [[nodiscard]] const Fields& fields() const { return fields_; }
  [[nodiscard]] const Dialect& dialect() const { return fields_.dialect(); }

 private:
  std::string_view header_;
  Fields fields_;
};

}  // namespace tc::oracle
