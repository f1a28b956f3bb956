#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "model/change.h"

namespace tc::test {

/// A row as tests write it: a text for each cell, or one of the two below.
using Cells = std::vector<std::string>;
constexpr const char* kNull = "<null>";
constexpr const char* kUnchanged = "<unchanged>";

inline std::string pack(const Cells& cells) {
  std::string row;
  if (!cells.empty()) begin_row(row, cells.size());
  for (const std::string& cell : cells) {
    if (cell == kNull || cell == kUnchanged) {
      append_big_endian(row, cell == kNull ? Cell::kNull : Cell::kUnchanged);
    } else {
      append_cell(row, cell);
    }
  }
  return row;
}

inline Cells unpack(Row row) {
  std::vector<Cell> cells;
  if (!row.empty()) split_row(row, cells);
  Cells texts;
  for (const Cell cell : cells) {
    if (cell.has_value()) {
      texts.emplace_back(cell.value());
    } else {
      texts.emplace_back(cell.is_unchanged() ? kUnchanged : kNull);
    }
  }
  return texts;
}

/// Columns c0, c1 and so on, all text.
inline Schema text_schema(SchemaNumber number, std::uint32_t columns, std::vector<std::size_t> key) {
  Schema schema{.number = number,
                .name = {.schema = "s", .table = "t" + std::to_string(number)},
                .key = std::move(key)};
  for (std::uint32_t at = 0; at < columns; ++at)
    schema.columns.push_back({.id = at, .name = "c" + std::to_string(at)});
  return schema;
}

}  // namespace tc::test
