// TableRecord::lineage, which is part of the state format.
#pragma once

#include <optional>
#include <string>

#include "sources/db2/decode/table.h"

namespace tc::db2 {

struct Lineage {
  /// Nothing if the text is none.
  [[nodiscard]] static std::optional<Lineage> parse(const TableName& name, const std::string& text);
  [[nodiscard]] std::string text() const;

  Definition definition;
  ColumnIds column_ids;
  Lri valid_from;
};

}  // namespace tc::db2
