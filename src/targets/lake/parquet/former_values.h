#pragma once

// A log has a place for the values of columns that the source has since dropped or given another type.

#include <optional>
#include <string>

#include "model/row.h"
#include "targets/lake/parquet/columns.h"

namespace tc::lake {

struct PlacedValue {
  /// Of the lake's schema.
  std::size_t column = 0;
  /// Packed.
  std::string cell;
};

/// The one former column of that name, or a successor of it, that holds the value exactly. `logged` has the
/// names and values of all such columns of the row. If the value is of history from before a copy, the
/// present column of that name will do.
[[nodiscard]] std::optional<PlacedValue> place_value(const LakeSchema& schema, std::string_view name,
                                                     std::string_view text, std::span<const Cell> logged,
                                                     bool is_history);

}  // namespace tc::lake
