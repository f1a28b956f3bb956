#pragma once

#include <memory>
#include <optional>

#include "connector/finding.h"
#include "targets/lake/table_log.h"

namespace tc::lake {

/// Reads a table in the configured format.
[[nodiscard]] std::unique_ptr<TableLog> open_log(ObjectStore& store, const Options& options,
                                                 const TableName& table);

/// Why a copy of the table cannot go to `log`. `pipeline` is as in a Stamp.
[[nodiscard]] std::optional<Finding> refusal_of(const TableLog& log, const SchemaPtr& schema,
                                                std::int64_t pipeline, const ObjectStore& store,
                                                const Options& options);
[[nodiscard]] Finding shared_folder(const TableName& one, const TableName& other);

}  // namespace tc::lake
