// The vectors of layer 5, which tell of transactions. All of this throws Malformed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/oracle/decode/vector.h"

namespace tc::oracle {

/// What an entry of undo is about. A 5.1 writes the entry, and a 5.6 or 5.11 applies it.
struct UndoEntry {
  static constexpr std::uint16_t kHead = 0x01;
  static constexpr std::uint16_t kTail = 0x02;
  static constexpr std::uint16_t kFieldGoesOn = 0x04;
  static constexpr std::uint16_t kFirstOfTransaction = 0x08;
  static constexpr std::uint16_t kMiddle = 0x100;

  UndoEntry(std::string_view field, const Dialect& dialect)
      : object(dialect.u32(field, 0)),
        kind(opcode_at(field, 16)),
        slot(byte_at(field, 18)),
        link(byte_at(field, 19)),
        flags(dialect.u16(field, 20)) {}

  /// A later vector has the rest, and the change.
  [[nodiscard]] bool is_fragment() const { return (flags & (kTail | kMiddle)) != 0; }

  ObjectId object;
  Opcode kind;
  std::uint8_t slot;
  /// To the entry before it in its block.
  std::uint8_t link;
  std::uint16_t flags;
};

/// Of a 5.2 or 5.4.
[[nodiscard]] inline Xid slot_xid(const Vector& vector) {
  const std::string_view field = vector.fields().peek();
  return {.segment = vector.undo_segment(),
          .slot = vector.dialect().u16(field, 0),
          .sequence = vector.dialect().u32(field, 4)};
}

[[nodiscard]] inline bool is_rolled_back(const Vector& end) {
  return (byte_at(end.fields().peek(), 16) & 0x04U) != 0;
}

/// In seconds since 1970, if the 5.4 has a time that lies in some zone of the host's clock.
[[nodiscard]] std::optional<std::int64_t> end_seconds(const Vector& end, std::int64_t clock_seconds);

/// Joins undo that was too large for its block. `fragments` are lists of fields in order of arrival.
[[nodiscard]] std::string join_undo(const Fields& head, const std::vector<std::string>& fragments);

}  // namespace tc::oracle
