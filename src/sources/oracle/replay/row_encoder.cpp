#include "sources/oracle/replay/row_encoder.h"

#include "model/row.h"

namespace tc::oracle {
namespace {

constexpr auto kNotKnown = RowImage::Origin::unknown;

void append_value(const StoredColumn& column, std::string_view stored, std::string& to) {
  append_cell_with(to, [&] { column.decoder.append(stored, to); });
}

/// For a column that was added with a default, and that the row does not hold. Nothing if that is not known.
std::optional<bool> means_default(const Table& table, const StoredColumn& column, const RowImage& row) {
  if (!column.guard_bit) return column.is_nullable ? std::nullopt : std::optional(true);
  if (!table.guard_position || row[*table.guard_position].origin == kNotKnown) return std::nullopt;
  const std::string_view guard = row[*table.guard_position].bytes;
  const std::size_t at = *column.guard_bit / 8;
  return at >= guard.size() || (byte_at(guard, at) >> (*column.guard_bit % 8) & 1U) == 0;
}

void begin_stored_row(const Table& table, const RowImage& row, std::string& to) {
  for (std::size_t position = table.width; position < row.size(); ++position) {
    if (!row[position].bytes.empty())
      throw Untold("a row has more columns than the dictionary gives the table");
  }
  recycle(to, kMiB);
  begin_row(to, table.columns.size());
}

}  // namespace

bool RowEncoder::append_old(const Table& table, const StoredColumn& column, const RowImage& row,
                            std::string& to) {
  const RowImage::Value value = row[column.position];
  if (value.origin == kNotKnown) return false;
  if (!value.bytes.empty()) {
    if (!column.is_lob) return append_value(column, value.bytes, to), true;
    const Locator locator(value.bytes);
    if (locator.form == Locator::Form::in_row) append_value(column, locator.content, to);
    return locator.form == Locator::Form::in_row;
  }
  const std::optional<bool> is_default =
      column.has_implied_default ? means_default(table, column, row) : false;
  if (!is_default || (*is_default && column.implied_default.empty())) return false;
  if (*is_default) {
    append_value(column, column.implied_default, to);
  } else {
    append_big_endian(to, Cell::kNull);
  }
  return true;
}

bool RowEncoder::append_new_lob(const Table& table, const StoredColumn& column, std::string_view stored,
                                std::string& to) {
  const Locator locator(stored);
  const bool is_in_row = locator.form == Locator::Form::in_row;
  if (!is_in_row && !lobs_.read(table.object, locator, content_)) return false;
  append_value(column, is_in_row ? locator.content : content_, to);
  written_lobs_.push_back(locator.id);
  return true;
}

RowEncoder::Lacks RowEncoder::encode_before(const Table& table, const RowChange& change, bool nulls_unknown,
                                            std::string& to) {
  begin_stored_row(table, change.before, to);
  Lacks lacks;
  for (std::size_t at = 0; at < table.columns.size(); ++at) {
    if (append_old(table, table.columns[at], change.before, to)) continue;
    append_big_endian(to, nulls_unknown ? Cell::kNull : Cell::kUnchanged);
    lacks.any = true;
    lacks.key = lacks.key || table.schema->is_key(at);
  }
  return lacks;
}

RowEncoder::Lacks RowEncoder::encode_after(const Table& table, const RowChange& change, std::string& to) {
  begin_stored_row(table, change.after, to);
  written_lobs_.clear();
  const bool is_insert = change.statement == Statement::insert;
  Lacks lacks;
  for (std::size_t at = 0; at < table.columns.size(); ++at) {
    const StoredColumn& column = table.columns[at];
    const RowImage::Value value = change.after[column.position];
    const bool is_written = value.origin == RowImage::Origin::changed;
    if (column.is_lob && is_written && !value.bytes.empty() ? append_new_lob(table, column, value.bytes, to)
                                                            : append_old(table, column, change.after, to))
      continue;
    // A piece that moves is written anew, with the values that it had.
    const RowImage::Value old = is_insert ? RowImage::Value() : change.before[column.position];
    const bool is_kept = !is_insert && (!is_written || (old.origin != kNotKnown && old.bytes == value.bytes));
    // A value that was there has been set to NULL, so no default stands in for it.
    if (!is_kept && value.bytes.empty() && !old.bytes.empty()) {
      append_big_endian(to, Cell::kNull);
      continue;
    }
    append_big_endian(to, Cell::kUnchanged);
    lacks.any = true;
    lacks.key = lacks.key || table.schema->is_key(at);
    lacks.written = lacks.written || !is_kept;
  }
  return lacks;
}

}  // namespace tc::oracle
