#include "sources/db2/replay/row_encoder.h"

#include <algorithm>

#include "model/row.h"

namespace tc::db2 {

void RowEncoder::split(const Table& table, std::string_view old_row, std::string_view new_row) {
  table_ = &table;
  old_.clear();
  new_.clear();
  if (!old_row.empty()) split_stored_row(table, old_row, old_);
  if (!new_row.empty()) split_stored_row(table, new_row, new_);
}

bool RowEncoder::may_change_key() const {
  return std::ranges::any_of(table_->schema->key, [&](std::size_t at) {
    return at >= old_.size() || at >= new_.size() || old_[at] != new_[at];
  });
}

bool RowEncoder::append_in_row(const std::vector<StoredValue>& values, std::size_t at,
                               std::string& to) const {
  const StoredColumn& column = table_->columns[at];
  if (at >= values.size()) {
    require(!values.empty() && (column.is_nullable || table_->definition.columns[at].implicit_value),
            "a row has fewer columns than its table");
    if (column.implicit_cell.empty())
      throw Untold("a row is older than a column whose default is not understood");
    to += column.implicit_cell;
    return true;
  }
  switch (values[at].form) {
    case StoredValue::Form::null:
      append_big_endian(to, Cell::kNull);
      break;
    case StoredValue::Form::present:
      append_cell_with(to, [&] { column.decoder.append(values[at].bytes, to); });
      break;
    case StoredValue::Form::system_default:
      append_cell_with(to, [&] { column.decoder.append_system_default(to); });
      break;
    case StoredValue::Form::out_of_row:
      return false;
  }
  return true;
}

RowEncoder::Lacks RowEncoder::encode_old(bool nulls_unknown, std::string& to) const {
  recycle(to, kMiB);
  begin_row(to, table_->columns.size());
  Lacks lacks;
  for (std::size_t at = 0; at < table_->columns.size(); ++at) {
    if (append_in_row(old_, at, to)) continue;
    append_big_endian(to, nulls_unknown ? Cell::kNull : Cell::kUnchanged);
    lacks = {.any = true, .key = lacks.key || table_->schema->is_key(at)};
  }
  return lacks;
}

RowEncoder::Lacks RowEncoder::encode_new(const OutOfRow& outside, std::string& to) const {
  recycle(to, kMiB);
  begin_row(to, table_->columns.size());
  Lacks lacks;
  for (std::size_t at = 0; at < table_->columns.size(); ++at) {
    if (append_in_row(new_, at, to)) continue;
    const ValueDecoder& decoder = table_->columns[at].decoder;
    const bool is_bundled = decoder.storage() == ValueDecoder::Storage::varying;
    const auto logged = outside.columns.find(is_bundled ? kBundleColumn : static_cast<std::uint32_t>(at));
    if (logged != outside.columns.end() && logged->second.state == OutOfRow::State::given) {
      std::string_view bytes = logged->second.bytes;
      if (is_bundled) bytes = bundled_value(bytes, at, new_.size(), table_->order);
      // A string that is empty takes less room than its descriptor, so it would be in the row.
      if (is_bundled && bytes.empty()) throw Untold("the log lacks a string that lies outside its row");
      append_cell_with(to, [&] { decoder.append(bytes, to); });
      continue;
    }
    const bool is_kept = logged != outside.columns.end() ? logged->second.state == OutOfRow::State::kept
                                                         : at < old_.size() && old_[at] == new_[at];
    if (!is_kept || old_.empty())
      throw Untold(
          "the log lacks a value that lies outside its row, as for a LOB that was appended to, or XML "
          "without DB2_DCC_XML_SERIALIZE");
    append_big_endian(to, Cell::kUnchanged);
    lacks = {.any = true, .key = lacks.key || table_->schema->is_key(at)};
  }
  return lacks;
}

}  // namespace tc::db2
