#include "targets/postgres/row_set.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <format>

#include "clients/postgres/sql.h"
#include "clients/postgres/types.h"
#include "connector/reduce.h"

namespace tc::pgtarget {
namespace {

/// A binary array whose nulls are added only once a value follows.
class ShortArray {
 public:
  explicit ShortArray(pg::Oid type) : type_(type), bytes_(pg::array_header(type, 0)) {}

  /// The caller appends one cell.
  std::string& place(std::size_t index) {
    for (; length_ < index; ++length_) append_big_endian(bytes_, Cell::kNull);
    ++length_;
    return bytes_;
  }

  std::string take() {
    std::ranges::copy(pg::array_header(type_, length_), bytes_.begin());
    return std::move(bytes_);
  }

 private:
  pg::Oid type_;
  std::string bytes_;
  std::size_t length_ = 0;
};

}  // namespace

void RowSet::add(char prefix, std::span<const Row> rows, std::span<const std::size_t> columns) {
  std::vector<ShortArray> arrays;
  arrays.reserve(columns.size());
  for (const std::size_t column : columns) arrays.emplace_back(pg::type_of(schema_.columns[column].kind).oid);
  const std::size_t bits_bytes = (schema_.columns.size() + 7) / 8;
  std::vector<std::uint8_t> bits;
  std::vector<Cell> cells;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    split_row_at(rows, row, cells);
    // The first array has a cell for each row. The server fills up the others with nulls, at next to no cost.
    for (std::size_t at = 0; at < columns.size(); ++at) {
      Cell cell = cells[columns[at]];
      if (cell.is_unchanged()) {
        bits.resize(rows.size() * bits_bytes);
        bits[(row * bits_bytes) + (columns[at] / 8)] |= static_cast<std::uint8_t>(1U << (columns[at] % 8));
        with_unchanged_.resize(schema_.columns.size());
        with_unchanged_[columns[at]] = true;
        cell = Cell::null();
      }
      if (cell.has_value() || at == 0) rescue_.append_held(columns[at], cell, arrays[at].place(row));
    }
  }
  for (std::size_t at = 0; at < columns.size(); ++at) {
    add_array(std::format("{}{}", prefix, columns[at]), schema_.columns[columns[at]].kind, arrays[at].take());
  }
  if (bits.empty()) return;
  std::string array = pg::array_header(pg::type_of(Kind::binary).oid, rows.size());
  for (std::size_t at = 0; at < bits.size(); at += bits_bytes)
    append_cell(array, {reinterpret_cast<const char*>(&bits[at]), bits_bytes});
  add_array("unchanged", Kind::binary, std::move(array));
}

void RowSet::add_rescued(std::span<const Row> rows) {
  std::string array = pg::array_header(pg::type_of(Kind::text).oid, rows.size());
  std::vector<Cell> cells;
  std::string json;
  for (const Row row : rows) {
    split_row(row, cells);
    rescue_.describe(cells, json);
    if (json.empty()) {
      append_big_endian(array, Cell::kNull);
    } else {
      append_cell(array, json);
    }
  }
  add_array("rescued", Kind::text, std::move(array));
}

void RowSet::add_numbers(std::string_view name, std::span<const std::int64_t> numbers) {
  std::string array = pg::array_header(pg::type_of(Kind::int64).oid, numbers.size());
  for (const std::int64_t number : numbers) append_cell(array, bytes_of(std::byteswap(number)));
  add_array(name, Kind::int64, std::move(array));
}

void RowSet::add_array(std::string_view name, Kind kind, std::string array) {
  parameters_.push_back({.bytes = std::move(array), .is_binary = true});
  outputs_.emplace_back(name, std::format("${}::{}[]", parameters_.size(), pg::type_of(kind).name));
}

const std::string& RowSet::array(std::string_view output) const {
  return std::ranges::find(outputs_, output, [](const auto& entry) { return entry.first; })->second;
}

bool RowSet::has_unchanged(std::size_t column) const {
  // Other sources can leave out any cell. A statement for each choice of them would never be used again.
  return has_unchanged() && (with_unchanged_[column] || schema_.dialect != pg::kDialect);
}

std::string RowSet::sql() const {
  // In a select list, the calls run in step and store nothing.
  const auto unnest = [](std::string* to, const auto& output) {
    *to += std::format("unnest({}) AS {}", output.second, output.first);
  };
  return "(SELECT " + absl::StrJoin(outputs_, ", ", unnest) + ')';
}

}  // namespace tc::pgtarget
