#pragma once

#include <memory>

#include "connector/masking/rules.h"
#include "connector/source.h"

namespace tc {

/// Applies `source.columns` to all that comes from `source`, before any of it is buffered.
[[nodiscard]] std::unique_ptr<Source> with_column_rules(std::unique_ptr<Source> source, ColumnRules rules);

}  // namespace tc
