#include "sources/oracle/decode/row_change.h"

#include <algorithm>
#include <format>
#include <map>

namespace tc::oracle {
namespace {

using Origin = RowImage::Origin;

/// The middles lie in the direction that the tail tells: an insert writes its last piece first.
std::string join_parts(std::vector<PieceValue>& parts) {
  const auto take = [&](std::uint8_t split) {
    const auto found = std::ranges::find(parts, split, &PieceValue::split);
    require(found != parts.end(), "a value that is split over pieces lacks its start or its end");
    const std::string_view bytes = found->bytes;
    parts.erase(found);
    return bytes;
  };
  std::string value(take(piece_flag::kGoesOn));
  if (!parts.empty() && parts.front().split == piece_flag::kContinues) std::ranges::reverse(parts);
  const std::string_view tail = take(piece_flag::kContinues);
  for (const PieceValue& part : parts) {
    require(part.split == (piece_flag::kGoesOn | piece_flag::kContinues),
            "a split value has two starts or ends");
    value += part.bytes;
  }
  return value += tail;
}

RowAddress address_of(std::span<const Piece> pieces) {
  if (pieces.front().statement == Statement::insert) {
    const auto head = std::ranges::find_if(
        pieces, [](const Piece& piece) { return (piece.redo.flags & piece_flag::kHead) != 0; });
    require(head != pieces.end(), "an inserted row lacks its head");
    return head->redo.target.address;
  }
  for (const Piece& piece : pieces) {
    if (piece.row) return *piece.row;
  }
  const auto placed =
      std::ranges::find_if(pieces, [](const Piece& piece) { return !is_annotation(piece.redo.target.op); });
  return placed->redo.target.address;
}

}  // namespace

void RowImage::assign(std::span<const PieceValue> whole_row) {
  values_.clear();
  for (const PieceValue& value : whole_row)
    values_.push_back({.bytes = value.bytes, .origin = Origin::changed});
  end_ = whole_row.size();
}

void RowAssembler::add(ObjectId object, const Fields& undo, const Fields& redo, OnRowChange visit) {
  const Dialect& dialect = undo.dialect();
  const RowOp op = PieceTarget::of(redo[2], dialect).op;
  if (op == RowOp::insert_many || op == RowOp::remove_many) {
    const bool inserts = op == RowOp::insert_many;
    Fields rows = inserts ? redo : undo;
    for (int skipped = inserts ? 1 : 3; skipped > 0; --skipped) rows.next();
    change_.statement = inserts ? Statement::insert : Statement::remove;
    return for_each_of_many(rows, [&](RowAddress address, std::span<const PieceValue> values) {
      change_.address = address;
      (inserts ? change_.after : change_.before).assign(values);
      visit(change_);
    });
  }

  piece_.parse(undo, redo);
  if (((piece_.undo.flags | piece_.redo.flags) & piece_flag::kClusterKey) != 0) return;
  if (!piece_.has_supplement)
    return require(!changes_values(op), "a row change has no supplemental data, so that logging was off");
  if (piece_.statement == Statement::cluster_key) return;

  auto open = std::ranges::find(unfinished_, object, &Unfinished::object);
  if (open != unfinished_.end() && piece_.is_first) {
    const bool was_lost = open->changes_values;
    unfinished_.erase(open);
    open = unfinished_.end();
    require(!was_lost, "a row change lacks its last piece");
  }
  if (open == unfinished_.end()) {
    if (piece_.is_last && (piece_.is_first || !changes_values(op))) return assemble({&piece_, 1}, visit);
    require(piece_.is_first || !changes_values(op), "a row change lacks its first piece");
    open = unfinished_.insert(open, {.object = object});
  }
  open->changes_values = open->changes_values || changes_values(op);
  open->pieces.emplace_back(undo.bytes(), redo.bytes());
  if (!piece_.is_last) return;

  const Unfinished whole = std::move(*open);
  unfinished_.erase(open);
  std::vector<Piece> pieces;
  for (const auto& [undo_bytes, redo_bytes] : whole.pieces)
    pieces.emplace_back().parse(Fields(undo_bytes, dialect), Fields(redo_bytes, dialect));
  assemble(pieces, visit);
}

template <class Values>
std::span<const PieceValue> RowAssembler::gather(std::span<const Piece> pieces, Values values_of) {
  const std::vector<PieceValue>& first = values_of(pieces.front());
  if (pieces.size() == 1 && std::ranges::none_of(first, &PieceValue::split)) return first;
  gathered_.clear();
  std::map<std::int32_t, std::vector<PieceValue>> split;
  for (const Piece& piece : pieces) {
    for (const PieceValue& value : values_of(piece))
      (value.split != 0 ? split[value.position] : gathered_).push_back(value);
  }
  for (auto& [position, parts] : split)
    gathered_.push_back({.bytes = joined_.emplace_back(join_parts(parts)), .position = position});
  return gathered_;
}

void RowAssembler::assemble(std::span<const Piece> pieces, OnRowChange visit) {
  if (std::ranges::none_of(pieces, [](const Piece& piece) { return changes_values(piece.redo.target.op); }))
    return;
  // A lock at the start can be left from a statement that came to nothing.
  const Statement statement = change_.statement = pieces.back().statement;
  if (statement != Statement::insert && statement != Statement::update && statement != Statement::remove)
    throw Malformed(
        std::format("supplemental data names the unknown statement {}", std::to_underlying(statement)));
  RowImage& before = change_.before;
  RowImage& after = change_.after;
  before.clear();
  after.clear();
  if (!joined_.empty()) joined_.clear();
  for (const Piece& piece : pieces) {
    require(piece.statement == statement || !changes_values(piece.redo.target.op),
            "the pieces of a row change are of different statements");
    require(!piece.redo.is_compressed || statement == Statement::insert, "an update wrote a compressed row");
    if (statement == Statement::remove && piece.undo.row_end) before.end_at(*piece.undo.row_end);
    if (statement != Statement::remove && piece.redo.row_end) after.end_at(*piece.redo.row_end);
  }

  const auto place = [](const PieceValue& value) { return static_cast<std::size_t>(value.position); };
  for (const PieceValue& value : gather(pieces, [](const Piece& piece) -> auto& { return piece.extra; })) {
    before.set(place(value), {.bytes = value.bytes, .origin = Origin::logged});
    after.set(place(value), {.bytes = value.bytes, .origin = Origin::logged});
  }
  for (const PieceValue& value :
       gather(pieces, [](const Piece& piece) -> auto& { return piece.undo.values; })) {
    if (before[place(value)].origin == Origin::changed) continue;
    before.set(place(value), {.bytes = value.bytes, .origin = Origin::changed});
    // Unless the redo has it, the row got shorter.
    after.set(place(value), {.origin = Origin::changed});
  }
  for (const PieceValue& value :
       gather(pieces, [](const Piece& piece) -> auto& { return piece.redo.values; }))
    after.set(place(value), {.bytes = value.bytes, .origin = Origin::changed});
  // The undo does not tell which columns a compressed row had. The redo has the row whole.
  if (statement == Statement::update &&
      std::ranges::any_of(pieces, [](const Piece& piece) { return piece.undo.is_compressed; })) {
    const auto last =
        std::ranges::find_if(pieces, [](const Piece& piece) { return piece.redo.row_end.has_value(); });
    if (last != pieces.end()) {
      const std::size_t end = last->redo.row_end.value_or(0);
      for (std::size_t position = end; position < after.size(); ++position)
        after.set(position, {.origin = Origin::changed});
      after.end_at(end);
    }
  }
  change_.address = address_of(pieces);
  visit(change_);
}

void RowAssembler::add_indexed(std::uint8_t code, Fields undo, Fields redo, std::size_t key_columns,
                               OnRowChange visit) {
  constexpr std::uint8_t kInsert = 2;
  constexpr std::uint8_t kDelete = 4;
  constexpr std::uint8_t kReplaceRest = 30;
  if (code != kInsert && code != kDelete && code != kReplaceRest)
    throw Malformed(std::format("the operation 10.{} on an index-organized table cannot be decoded", code));
  const Dialect& dialect = undo.dialect();
  const auto assign = [&](RowImage& image, std::string_view rest) {
    std::string_view key = undo[5];
    gathered_.clear();
    take_packed_columns(key, key_columns, dialect, gathered_);
    require(key.empty() && byte_at(rest, 0) == piece_flag::kWholeRow,
            "a row of an index-organized table is not laid out as its key says");
    const std::size_t count = byte_at(rest, 2);
    rest.remove_prefix(3);
    take_packed_columns(rest, count, dialect, gathered_);
    require(rest.empty(), "a row of an index-organized table has bytes past its columns");
    image.assign(gathered_);
  };
  change_.statement = code == kInsert   ? Statement::insert
                      : code == kDelete ? Statement::remove
                                        : Statement::update;
  change_.address = {};
  if (code != kInsert) assign(change_.before, undo[6]);
  if (code != kDelete) assign(change_.after, redo[code == kInsert ? 4 : 3]);
  visit(change_);
}

std::vector<ObjectId> RowAssembler::finish() {
  std::vector<ObjectId> objects;
  for (const Unfinished& open : unfinished_) {
    if (open.changes_values) objects.push_back(open.object);
  }
  unfinished_.clear();
  return objects;
}

}  // namespace tc::oracle
