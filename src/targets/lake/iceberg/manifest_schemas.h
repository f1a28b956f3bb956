// The Avro schemas of Iceberg's files, for the format version 2 or 3.
#pragma once

#include <nlohmann/json.hpp>

namespace tc::lake {

[[nodiscard]] const nlohmann::json& manifest_schema(int format_version);
[[nodiscard]] const nlohmann::json& manifest_list_schema(int format_version);

}  // namespace tc::lake
