#pragma once

#include <memory>

#include "connector/target.h"
#include "targets/lake/options.h"

namespace tc::lake {

/// Delta, Iceberg or plain Parquet tables, on Azure Data Lake Storage or a local disk.
[[nodiscard]] std::unique_ptr<Target> make_target(Options options);

}  // namespace tc::lake
