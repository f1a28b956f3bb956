#pragma once

#include "targets/lake/iceberg/catalog/catalog.h"

namespace tc::lake {

/// Does to a table's metadata what a REST catalog would, for the updates that we make. Null stands for no
/// table.
void apply_updates(const Json& updates, Json& metadata);

}  // namespace tc::lake
