#pragma once

#include <span>
#include <string_view>

#include "targets/lake/draft.h"

namespace tc::lake {

/// Where changes stand in a log, beside a copy.
struct Placing {
  /// They come after a copy at this position, even if they were committed before it.
  Position floor;
  /// They come before a copy, and the log need not have the rows that they change.
  bool is_history = false;
  /// As for Copy::write_history.
  std::span<const std::uint32_t> doubted;

  /// Whether any of these indexes into the schema's columns is of a doubted one.
  [[nodiscard]] bool doubts(const Schema& schema, std::span<const std::size_t> columns) const;
};

/// Adds a row for each change to a draft in append mode. `records` has no `erase`.
void add_log_rows(Draft& draft, std::string_view records, Placing placing);

}  // namespace tc::lake
