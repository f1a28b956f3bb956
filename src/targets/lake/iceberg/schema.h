// Between a lake's columns and an Iceberg table's schema. `metadata` is null for a table that is to be made.
#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "targets/lake/parquet/columns.h"

namespace tc::lake {

using Json = nlohmann::json;

/// Null if the table has no such schema.
[[nodiscard]] Json schema_with_id(const Json& metadata, const Json& id);
[[nodiscard]] Json current_schema(const Json& metadata);
[[nodiscard]] std::vector<LakeColumn> columns_of(const Json& schema);

/// A column gets the id of the table's column with its name and type, or else a new one.
void assign_ids(std::span<LakeColumn> columns, const Json& metadata);

/// The schema that has `columns`, and the table's others unless it `replaces` them. Adds the updates that
/// make it the current one, if it is not.
[[nodiscard]] Json evolve_schema(const Json& metadata, std::span<const LakeColumn> columns, bool replaces,
                                 Json& updates);

}  // namespace tc::lake
