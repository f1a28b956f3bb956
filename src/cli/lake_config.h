#pragma once

#include "agent/settings.h"
#include "cli/config_section.h"
#include "targets/lake/options.h"

namespace tc {

/// Reads a target of the type `adls` or `local`. A lake commits by its own interval, which goes to
/// `settings`.
[[nodiscard]] lake::Options read_lake(const ConfigSection& section, bool is_azure, Settings& settings);

}  // namespace tc
