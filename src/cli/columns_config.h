#pragma once

#include "cli/config_section.h"
#include "cli/tables_config.h"
#include "connector/masking/rules.h"

namespace tc {

/// Reads `columns` and `hash_key` of the section `source`.
[[nodiscard]] ColumnRules read_column_rules(const ConfigSection& source, Naming naming);

}  // namespace tc
