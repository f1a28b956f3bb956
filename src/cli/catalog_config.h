#pragma once

#include "cli/config_section.h"
#include "targets/lake/catalog_options.h"

namespace tc {

/// Reads the mapping under `target.catalog`.
[[nodiscard]] lake::CatalogOptions read_catalog(const ConfigSection& section);

}  // namespace tc
