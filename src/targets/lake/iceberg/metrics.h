#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "targets/lake/parquet/columns.h"
#include "targets/lake/parquet/data_file.h"

namespace tc::lake {

/// A manifest's `data_file` for a Parquet file of data, with the statistics that let readers skip it.
[[nodiscard]] nlohmann::json describe_file(const std::string& path, std::span<const LakeColumn> columns,
                                           const NewFile& file);

}  // namespace tc::lake
