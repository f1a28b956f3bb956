#include "sources/oracle/decode/piece.h"

#include <format>

namespace tc::oracle {
namespace {

using namespace piece_flag;

constexpr std::uint8_t kHasRowScn = 0x40;
constexpr std::uint8_t kPackedValues = 0x80;
constexpr std::size_t kSupplementBytes = 20;
constexpr std::size_t kSupplementWithRowBytes = 26;
constexpr std::int32_t kMostPositions = 8192;

/// A NULL has an empty field, or none if only NULLs follow.
void take_values(Fields& fields, std::string_view nulls, std::size_t count, std::vector<PieceValue>& values) {
  require(nulls.size() * 8 >= count, "a row header is cut short");
  values.resize(count);
  for (std::size_t at = 0; at < count; ++at) {
    std::string_view bytes;
    if ((static_cast<std::uint8_t>(nulls[at / 8]) >> (at % 8) & 1U) == 0) {
      while (bytes.empty()) bytes = fields.next();
    }
    values[at] = {.bytes = bytes, .position = static_cast<std::int32_t>(at)};
  }
}

void take_whole_piece(Fields& fields, std::string_view header, PieceSide& side) {
  side.flags = byte_at(header, 16);
  const std::size_t count = byte_at(header, 18);
  const std::size_t size = fields.dialect().u16(header, 40);
  // A plain piece is longer than any one of its values.
  side.is_compressed = count > 0 && size >= 3 && !fields.empty() && fields.peek().size() == size &&
                       (count > 1 || byte_at(fields.peek(), 0) == side.flags);
  if (side.is_compressed) {
    fields.next();
    return;
  }
  take_values(fields, header.substr(std::min<std::size_t>(45, header.size())), count, side.values);
  if ((side.flags & kLast) != 0) side.row_end = count;
  if (count == 0) return;
  side.values.front().split |= side.flags & kContinues;
  side.values.back().split |= side.flags & kGoesOn;
}

void take_changed_columns(Fields& fields, std::string_view header, PieceSide& side) {
  const Dialect& dialect = fields.dialect();
  side.flags = byte_at(header, 16);
  const std::int32_t last = byte_at(header, 22) - 1;
  const std::size_t count = byte_at(header, 23);
  if (count == 0) return;
  const std::string_view numbers = fields.next();
  const bool is_packed = (byte_at(header, 11) & kPackedValues) != 0;
  if (is_packed) {
    std::string_view packed = fields.next();
    take_packed_columns(packed, count, dialect, side.values);
  } else {
    take_values(fields, header.substr(std::min<std::size_t>(26, header.size())), count, side.values);
  }
  // Packed columns that follow each other are listed by the first.
  const bool is_run = is_packed && numbers.size() < 2 * count;
  for (std::size_t at = 0; at < count; ++at) {
    PieceValue& value = side.values[at];
    value.position = is_run ? value.position + dialect.u16(numbers, 0) : dialect.u16(numbers, 2 * at);
    if (value.position == 0) value.split |= side.flags & kContinues;
    if (value.position == last) value.split |= side.flags & kGoesOn;
  }
}

/// The next field is the row header.
void take_side(Fields& fields, PieceSide& side) {
  const std::string_view header = fields.next();
  side.target = PieceTarget::of(header, fields.dialect());
  side.flags = 0;
  side.is_compressed = false;
  side.values.clear();
  side.row_end.reset();
  const RowOp op = side.target.op;
  if (op == RowOp::insert || op == RowOp::overwrite) {
    take_whole_piece(fields, header, side);
  } else if (op == RowOp::update) {
    take_changed_columns(fields, header, side);
  } else if (op != RowOp::remove && changes_values(op)) {
    throw Malformed(std::format("the row operation 11.{} cannot be decoded", std::to_underlying(op)));
  }
  while (!fields.empty() && fields.peek().empty()) fields.next();
  if ((byte_at(header, 10) & kHasRowScn) != 0 && !fields.empty() && fields.peek().size() < kSupplementBytes)
    fields.next();
}

/// `start` is the table's position, from 1, of the first value.
void shift_to_table(PieceSide& side, std::int32_t start) {
  if (side.values.empty()) {
    // Of a last piece without columns nothing tells where it lies, unless it is also the first.
    if ((side.flags & kFirst) == 0) side.row_end.reset();
    return;
  }
  require(start > 0, "supplemental data does not tell where a piece lies in its row");
  const std::int32_t shift = start - 1 - side.values.front().position;
  if (shift == 0) return;
  for (PieceValue& value : side.values) {
    value.position += shift;
    require(value.position >= 0 && value.position < kMostPositions, "a column has an impossible position");
  }
  if (side.row_end) side.row_end = side.values.back().position + 1;
}

void take_extra(Fields& fields, std::size_t count, std::uint8_t flags, std::vector<PieceValue>& extra) {
  const Dialect& dialect = fields.dialect();
  const std::string_view positions = fields.next();
  const std::string_view lengths = fields.next();
  require(count <= positions.size() / 2, "supplemental data lacks positions");
  extra.resize(count);
  for (std::size_t at = 0; at < count; ++at) {
    const std::size_t length = dialect.u16(lengths, 2 * at);
    PieceValue& value = extra[at] = {.bytes = fields.empty() ? "" : fields.next(),
                                     .position = dialect.u16(positions, 2 * at) - 1};
    const bool is_split =
        (at == 0 && (flags & kContinues) != 0) || (at + 1 == count && (flags & kGoesOn) != 0);
    require(value.position >= 0 && value.position < kMostPositions &&
                (is_split || value.bytes.size() == (length == UINT16_MAX ? 0 : length)),
            "a column of supplemental data disagrees with its list");
  }
  extra.front().split |= flags & kContinues;
  extra.back().split |= flags & kGoesOn;
}

}  // namespace

bool changes_values(RowOp op) {
  return !is_annotation(op) && op != RowOp::lock && op != RowOp::repoint && op != RowOp::index_cluster_key &&
         op != RowOp::link_cluster_key && op != RowOp::flag_block;
}

PieceTarget PieceTarget::of(std::string_view row_header, const Dialect& dialect) {
  PieceTarget target{.address = {.block = dialect.u32(row_header, 0)},
                     .op = static_cast<RowOp>(byte_at(row_header, 10) & 0x1FU)};
  const auto slot_at = [&](std::size_t at) { target.address.slot = dialect.u16(row_header, at); };
  switch (target.op) {
    case RowOp::insert:
    case RowOp::overwrite:
      slot_at(42);
      break;
    case RowOp::remove:
    case RowOp::lock:
      slot_at(16);
      break;
    case RowOp::update:
    case RowOp::insert_many:
    case RowOp::remove_many:
      slot_at(20);
      break;
    case RowOp::repoint:
      slot_at(24);
      break;
    default:
      break;
  }
  return target;
}

void Piece::parse(Fields undo_fields, Fields redo_fields) {
  const Dialect& dialect = undo_fields.dialect();
  for (int skipped = 0; skipped < 3; ++skipped) undo_fields.next();
  redo_fields.next();
  take_side(undo_fields, undo);
  take_side(redo_fields, redo);
  require(undo.target.address.block == redo.target.address.block,
          "a change and its undo hit different blocks");
  extra.clear();
  row.reset();
  has_supplement = !undo_fields.empty() && undo_fields.peek().size() >= kSupplementBytes;
  if (!has_supplement) return;

  const std::string_view supplement = undo_fields.next();
  statement = static_cast<Statement>(byte_at(supplement, 0));
  const std::uint8_t flags = byte_at(supplement, 1);
  is_first = (flags & kFirst) != 0;
  is_last = (flags & kLast) != 0;
  shift_to_table(undo, dialect.u16(supplement, 6));
  shift_to_table(redo, dialect.u16(supplement, 8));
  if (supplement.size() >= kSupplementWithRowBytes)
    row = {.block = dialect.u32(supplement, 20), .slot = dialect.u16(supplement, 24)};
  if (const std::size_t count = dialect.u16(supplement, 2); count > 0)
    take_extra(undo_fields, count, flags, extra);
}

void take_packed_columns(std::string_view& rest, std::size_t count, const Dialect& dialect,
                         std::vector<PieceValue>& values) {
  constexpr std::size_t kLong = 0xFE;
  constexpr std::size_t kNull = 0xFF;
  std::size_t at = 0;
  for (; count > 0; --count) {
    std::size_t length = byte_at(rest, at++);
    if (length == kNull) {
      length = 0;
    } else if (length == kLong) {
      length = dialect.u16(rest, at);
      at += 2;
    }
    values.push_back(
        {.bytes = slice(rest, at, length), .position = static_cast<std::int32_t>(values.size())});
    at += length;
  }
  rest.remove_prefix(at);
}

void take_packed_row(std::string_view& rest, bool has_scn, const Dialect& dialect,
                     std::vector<PieceValue>& values) {
  require(byte_at(rest, 0) == kWholeRow, "one of many rows is chained or clustered");
  const std::size_t count = byte_at(rest, 2);
  rest.remove_prefix(slice(rest, 0, 3 + (has_scn ? dialect.row_scn_bytes() : 0)).size());
  values.clear();
  take_packed_columns(rest, count, dialect, values);
}

void for_each_of_many(Fields fields, OnPackedRow visit) {
  const Dialect& dialect = fields.dialect();
  const std::string_view header = fields.next();
  const PieceTarget target = PieceTarget::of(header, dialect);
  require(target.op == RowOp::insert_many, "a change to many rows lacks the rows");
  const std::string_view sizes = fields.next();
  std::string_view rows = fields.next();
  std::vector<PieceValue> values;
  for (std::size_t at = 0; at < byte_at(header, 18); ++at) {
    const std::size_t before = rows.size();
    take_packed_row(rows, (byte_at(header, 10) & kHasRowScn) != 0, dialect, values);
    require(before - rows.size() == dialect.u16(sizes, 2 * at),
            "one of many rows has another size than is listed");
    visit({.block = target.address.block, .slot = dialect.u16(header, 20 + (2 * at))}, values);
  }
  require(rows.size() < 4, "a change to many rows has more rows than it counts");
}

}  // namespace tc::oracle
