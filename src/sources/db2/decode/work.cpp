#include "sources/db2/decode/work.h"

#include <format>

namespace tc::db2 {
namespace {

constexpr std::uint8_t kDataManager = 1;
constexpr std::uint8_t kLongFieldManager = 3;
constexpr std::uint8_t kObjectManager = 4;
constexpr std::uint8_t kLobManager = 5;
constexpr std::uint8_t kStatements = 11;
constexpr std::uint8_t kXmlManager = 15;

constexpr std::size_t kRowAt = 20;
constexpr std::uint8_t kInsertMany = 167;
constexpr std::uint8_t kUndoInsertMany = 168;

Work::Kind kind_of_object_manager(std::uint8_t function) {
  using enum Work::Kind;
  switch (function) {
    case 2:    // create index
    case 3:    // drop index
    case 5:    // undo drop
    case 130:  // undo create
      return alter;
    case 101:
      return create;
    case 4:
      return drop;
    case 11:
      return truncate;
    case 12:
      return unlogged;
    case 35:
      return reorganize;
    default:
      return unknown;
  }
}

}  // namespace

Work::Work(const Record& record, ByteOrder order)
    : component(byte_at(record.body, 0)),
      function(byte_at(record.body, 1)),
      body_(record.body),
      order_(order) {
  const auto table_at = [&](std::size_t at) {
    table = table_id(order.u16(body_, at), order.u16(body_, at + 2));
  };
  switch (component) {
    case kDataManager:
      table_at(2);
      kind = kind_of_data_manager();
      break;
    case kObjectManager:
      table_at(6);
      kind = kind_of_object_manager(function);
      break;
    case kLobManager:
      table_at(6);
      kind = kind_of_lob();
      break;
    case kXmlManager:
      table_at(6);
      if (function == 114) kind = Kind::lob_data;
      break;
    // Tables with such columns are refused.
    case kLongFieldManager:
      kind = Kind::nothing;
      break;
    case kStatements:
      kind = Kind::statement;
      break;
    default:
      if (record.kind != Record::Kind::information)
        throw Malformed(std::format("it is of the unknown component {}", component));
      kind = Kind::nothing;
  }
  const bool is_forward_only = kind <= Kind::update || kind == Kind::out_of_row || kind == Kind::truncate;
  if (record.kind != Record::Kind::compensation) return;
  if (is_forward_only) kind = Kind::unknown;
  if (component == kLobManager || component == kXmlManager) kind = Kind::nothing;
}

Work::Kind Work::kind_of_data_manager() const {
  using enum Kind;
  switch (function) {
    case 162:
    case 165:  // on an empty page
    case kInsertMany:
      return insert;
    case 161:
    case 164:
      return remove;
    case 163:
      return update;
    case 110:
    case 131:
    case kUndoInsertMany:
      return undo_insert;
    case 111:
    case 166:
      return undo_remove;
    case 112:
      return undo_update;
    case 211:
      return out_of_row;
    case 212:
      return undo_out_of_row;
    case 128:
      return initialize;
    case 113:
      return alter_column;
    case 169:
      return drop_columns;
    case 171:  // new row version
      return new_layout;
    case 137:  // a partition's state
      return unlogged;
    case 124:
      return (order_.u64(body_, 6) & ~order_.u64(body_, 14) & 1U) != 0 ? capture_off : alter;
    // Add columns, alter a LOB column, rename, and the undoing of all DDL.
    case 102:
    case 116:
    case 122:
    case 104:
    case 108:
    case 115:
    case 119:
    case 123:
    case 170:
    case 172:
      return alter;
    default:
      return unknown;
  }
}

Work::Kind Work::kind_of_lob() const {
  constexpr std::uint8_t kByInsert = 1;
  constexpr std::uint8_t kByDelete = 2;
  constexpr std::uint8_t kByUpdate = 4;
  const std::uint8_t cause = byte_at(body_, 25);
  if (cause == kByDelete) return Kind::nothing;
  switch (function) {
    case 64:
      return cause == kByInsert || cause == kByUpdate ? Kind::lob_data : Kind::lob_untold;
    case 65:
      return Kind::lob_untold;
    case 66:
      return Kind::nothing;
    case 67:
      return Kind::lob_kept;
    default:
      return Kind::unknown;
  }
}

std::uint16_t Work::column() const { return order_.u16(body_, component == kXmlManager ? 16 : 26); }

std::string_view Work::data() const {
  const std::size_t at = component == kXmlManager ? 24 : 32;
  const std::string_view data = slice(body_, at, order_.u32(body_, 12));
  require(body_.size() - at - data.size() < 8, "out-of-row data is longer than it states");
  return data;
}

/// The length beside it is another's, or that of the compressed row.
std::string_view Work::row_at(std::size_t at) const {
  const std::size_t length = order_.u16(body_, at + 2);
  require(length >= 4, "a row is shorter than its header");
  return slice(body_, at, length);
}

void Work::for_each_row(absl::FunctionRef<void(Rid, std::string_view, std::string_view)> visit) const {
  if (function == kInsertMany || function == kUndoInsertMany) {
    constexpr std::size_t kPlaceBytes = 8;
    std::size_t at = kRowAt;
    for (std::size_t left = order_.u16(body_, 8); left > 0; --left) {
      const std::string_view row = function == kInsertMany ? row_at(at + kPlaceBytes) : "";
      visit(six_bytes(body_, at), {}, row);
      at += kPlaceBytes + row.size();
    }
    return require(body_.size() < at + kPlaceBytes, "an insert has more rows than it counts");
  }
  const Rid rid = six_bytes(body_, 12);
  if (kind >= Kind::undo_insert) return visit(rid, {}, {});
  const std::string_view row = row_at(function == 164 || function == 165 ? 26 : kRowAt);
  if (kind == Kind::insert) return visit(rid, {}, row);
  visit(rid, row, kind == Kind::update ? row_at(kRowAt + row.size() + kRowAt) : "");
}

}  // namespace tc::db2
