#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "connector/finding.h"
#include "sources/db2/decode/value.h"

namespace tc::db2 {

struct StoredColumn {
  ValueDecoder decoder;
  bool is_nullable = false;
  /// The packed cell of rows from before it was added. Empty if that is not known.
  std::string implicit_cell;
};

/// COLNO shifts when a column is dropped, and a mask must stay on its column.
struct ColumnIds {
  /// Any further columns get new ones.
  std::vector<std::uint32_t> ids;
  std::uint32_t last = 0;
  /// Rises when it is not known which columns are the same.
  std::uint32_t generation = 0;
};

/// What the log tells of columns that were dropped between two definitions.
enum class Drops : std::uint8_t { none, some, unknown };

/// A definition, made ready for decoding.
struct Table {
  /// If `before` has an equal schema and problem, that schema is kept.
  Table(Definition from, ByteOrder byte_order, const Table* before, ColumnIds known_ids = {});

  [[nodiscard]] const TableName& name() const { return definition.name; }
  /// Whether rows that were written for `earlier` read the same for this.
  [[nodiscard]] bool extends(const Table& earlier) const;

  /// Columns go by their places as long as none is dropped, and else by their names.
  [[nodiscard]] ColumnIds ids_for(const Definition& later, Drops drops) const;

  Definition definition;
  ColumnIds column_ids;
  ByteOrder order;
  SchemaPtr schema;
  /// One for each column of the schema.
  std::vector<StoredColumn> columns;
  /// Why it cannot be captured.
  std::optional<Finding> problem;
};

using TablePtr = std::shared_ptr<const Table>;

}  // namespace tc::db2
