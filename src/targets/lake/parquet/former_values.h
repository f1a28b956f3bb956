#pragma once

// A log has a place for the values of columns that the source has since dropped or given another type.

#include <optional>
#include <string>

#include "targets/lake/parquet/columns.h"

namespace tc::lake {

struct PlacedValue {
  /// Of the lake's schema.
  std::size_t column = 0;
  /// Packed.
  std::string cell;
};

/// The column of that name, or a successor of it, that holds the value exactly. Former columns come first.
[[nodiscard]] std::optional<PlacedValue> place_value(const LakeSchema& schema, std::string_view name,
                                                     std::string_view text);

}  // namespace tc::lake
