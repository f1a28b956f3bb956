#pragma once

// Follows a schema change in a log whose files cannot be replaced. The rows that it replays to are added
// again in the new shape, behind a truncate, as a copy would add them. The source is not read.

#include <functional>

#include "connector/schema_change.h"
#include "targets/lake/draft.h"

namespace tc::lake {

/// Makes one commit with `stamp`, just after it has called `on_ready`. `log` must have been begun. Returns
/// why it cannot, if it cannot.
[[nodiscard]] std::string restate(LakeContext context, TableLog& log, const SchemaChange& change,
                                  const Stamp& stamp, const std::function<void()>& on_ready,
                                  const std::stop_token& stop);

}  // namespace tc::lake
