#include "sources/postgres/decode/labels.h"

#include <algorithm>

#include "model/value_text.h"
#include "sources/postgres/decode/visibility.h"

namespace tc::pgsource {

bool has_present_labels(std::span<const Cell> row, std::span<const EnumColumn> columns, Xid writer) {
  return std::ranges::all_of(columns, [&](const EnumColumn& column) {
    const Labels& labels = *column.labels;
    const auto is_present = [&](std::string_view label) {
      const auto found = labels.named_by.find(label);
      return found != labels.named_by.end() &&
             (labels.are_original || !is_within(found->second, writer, labels.next_xid));
    };
    const Cell cell = row[column.column];
    if (!cell.has_value()) return true;
    if (!column.is_array) return is_present(cell.value());
    return std::ranges::all_of(all_elements(cell.value(), ','),
                               [&](const auto& label) { return !label || is_present(*label); });
  });
}

}  // namespace tc::pgsource
