// A change to one piece of a row: a vector of layer 11, and the undo before it. All of this throws Malformed.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "sources/oracle/decode/vector.h"

namespace tc::oracle {

/// The code of a vector of layer 11.
enum class RowOp : std::uint8_t {
  none = 0,
  insert = 2,
  remove = 3,
  lock = 4,
  update = 5,
  overwrite = 6,
  repoint = 8,
  index_cluster_key = 9,
  link_cluster_key = 10,
  insert_many = 11,
  remove_many = 12,
  flag_block = 13,
  annotate = 16,
  update_many = 19,
  annotate_too = 22,
};

/// It only carries supplemental data, and is undone without a change to its block.
[[nodiscard]] inline bool is_annotation(RowOp op) {
  return op == RowOp::annotate || op == RowOp::annotate_too;
}
[[nodiscard]] bool changes_values(RowOp op);

/// The flags of a piece, and of supplemental data.
namespace piece_flag {
constexpr std::uint8_t kGoesOn = 0x01;
constexpr std::uint8_t kContinues = 0x02;
constexpr std::uint8_t kLast = 0x04;
constexpr std::uint8_t kFirst = 0x08;
constexpr std::uint8_t kHead = 0x20;
constexpr std::uint8_t kClusterKey = 0x80;
constexpr std::uint8_t kWholeRow = kHead | kFirst | kLast;
}  // namespace piece_flag

/// What an operation hits. The reverse of a change hits what its undo names.
struct PieceTarget {
  RowAddress address;
  RowOp op{};

  bool operator==(const PieceTarget&) const = default;
  [[nodiscard]] static PieceTarget of(std::string_view row_header, const Dialect& dialect);
};

struct PieceValue {
  /// Empty for NULL.
  std::string_view bytes;
  /// From 0.
  std::int32_t position = 0;
  /// kGoesOn and kContinues, if it is only a part.
  std::uint8_t split = 0;
};

/// The undo or the redo.
struct PieceSide {
  PieceTarget target;
  std::uint8_t flags = 0;
  /// It has a whole piece, whose values cannot be read without the rest of its block.
  bool is_compressed = false;
  std::vector<PieceValue> values;
  /// If it has a whole piece that ends the row: the position from which all is NULL.
  std::optional<std::size_t> row_end;
};

enum class Statement : std::uint8_t { none = 0, update = 1, insert = 2, remove = 4, cluster_key = 8 };

struct Piece {
  /// Lasts as long as the fields' bytes.
  void parse(Fields undo_fields, Fields redo_fields);

  /// Else the rest is not set, and the positions are those within the piece.
  bool has_supplement = false;
  PieceSide undo;
  PieceSide redo;
  Statement statement{};
  /// Its place among the pieces of one row's change.
  bool is_first = false;
  bool is_last = false;
  std::optional<RowAddress> row;
  /// What supplemental logging adds.
  std::vector<PieceValue> extra;
};

/// Takes a whole row's values. Those past their end are NULL.
using OnPackedRow = absl::FunctionRef<void(RowAddress, std::span<const PieceValue>)>;

/// Takes `count` columns off `rest`, and adds them to `values`.
void take_packed_columns(std::string_view& rest, std::size_t count, const Dialect& dialect,
                         std::vector<PieceValue>& values);
/// Takes a whole row off `rest`.
void take_packed_row(std::string_view& rest, bool has_scn, const Dialect& dialect,
                     std::vector<PieceValue>& values);
/// For an `insert_many`, whose next field is its row header.
void for_each_of_many(Fields fields, OnPackedRow visit);

}  // namespace tc::oracle
