// A table as the catalog has it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/schema.h"
#include "sources/db2/decode/address.h"

namespace tc::db2 {

/// A row of SYSCAT.COLUMNS.
struct ColumnDefinition {
  std::string name;
  /// TYPENAME of the built-in type, also for a distinct type of it: CHARACTER, VARCHAR, DECIMAL, TIMESTAMP.
  std::string type;
  std::uint32_t length = 0;
  int scale = 0;
  bool is_nullable = false;
  /// Zero for binary data.
  std::uint16_t code_page = 0;
  /// In the primary key, from 1. Zero if it is not.
  int key_place = 0;
  /// False for a LOB that is NOT LOGGED.
  bool is_logged = true;
  /// ROWCHANGETIMESTAMP. A REORG gives it a value in the rows from before it, and logs none.
  bool is_change_time = false;
  /// IMPLICITVALUE: the SQL constant that rows from before the column have.
  std::optional<std::string> implicit_value;

  bool operator==(const ColumnDefinition&) const = default;
};

struct Definition {
  TableName name;
  TableId id = 0;
  /// CREATE_TIME, which tells it from an earlier table of the same id.
  std::string created;
  /// The ids that its rows are logged under, in order: those of its data partitions, or its own.
  std::vector<TableId> parts;
  /// DATA CAPTURE CHANGES
  bool is_captured = false;
  bool is_column_organized = false;
  /// CREATE_TIME of the primary key's index. If it changes, keys may not have been unique for a while.
  std::string key_created;
  /// By COLNO.
  std::vector<ColumnDefinition> columns;

  bool operator==(const Definition&) const = default;
  [[nodiscard]] bool is_same_table(const Definition& other) const {
    return id == other.id && created == other.created;
  }
};

}  // namespace tc::db2
