#pragma once

#include <optional>
#include <string>

#include "connector/finding.h"

namespace tc {

/// Why a pipeline is behind or stopped, the gravest cause first. Nothing if it is well. `earlier` and `later`
/// are what status_json gave some time apart.
[[nodiscard]] Findings diagnose(const std::string& earlier, const std::string& later);

}  // namespace tc
