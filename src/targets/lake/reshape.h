// Follows a schema change in a lake's own files. A column with no value for older rows is only added to the
// metadata. For all else the files are rewritten, which every reader understands, and which leaves nothing of
// a dropped column behind.
#pragma once

#include <functional>
#include <stop_token>

#include "connector/schema_change.h"
#include "targets/lake/table_log.h"

namespace tc::lake {

/// Makes one commit, just after it has called `on_ready`. `log` must have been begun. Returns why the table
/// must be copied again instead, if it must.
[[nodiscard]] std::string reshape(ObjectStore& store, const Options& options, TableLog& log,
                                  const SchemaChange& change, std::int64_t epoch,
                                  const std::function<void()>& on_ready, const std::stop_token& stop);

}  // namespace tc::lake
