#pragma once

#include "connector/target.h"
#include "targets/postgres/options.h"

namespace tc::pgtarget {

/// Implements Target::check. It tries what a first copy would create, and rolls that back.
[[nodiscard]] Findings check_target(const Options& options, const TargetCheck& request,
                                    const std::stop_token& stop);

}  // namespace tc::pgtarget
