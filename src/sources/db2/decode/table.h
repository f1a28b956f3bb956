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

/// A definition, made ready for decoding.
struct Table {
  /// If `before` has an equal schema and problem, that schema is kept.
  Table(Definition from, ByteOrder byte_order, const Table* before);

  [[nodiscard]] const TableName& name() const { return definition.name; }
  /// Whether rows that were written for `earlier` read the same for this.
  [[nodiscard]] bool extends(const Table& earlier) const;

  Definition definition;
  ByteOrder order;
  SchemaPtr schema;
  /// One for each column of the schema.
  std::vector<StoredColumn> columns;
  /// Why it cannot be captured.
  std::optional<Finding> problem;
};

using TablePtr = std::shared_ptr<const Table>;

}  // namespace tc::db2
