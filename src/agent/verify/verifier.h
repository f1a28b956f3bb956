#pragma once

// The target is read as of its checkpoint, and the source under a later snapshot. The commits between the two
// are read from the log and played over the target's rows, which must then equal the source's. So both may be
// written meanwhile, and the pipeline may be running or not.

#include <functional>
#include <vector>

#include "agent/settings.h"
#include "agent/verify/verdict.h"
#include "connector/source.h"
#include "connector/target.h"

namespace tc {

/// Compares the tables that are `wanted`, and changes nothing. While an instance runs, it waits a while for
/// those that are being copied or altered. `on_verdict` is told of each as it is settled.
[[nodiscard]] std::vector<Verdict> verify(Source& source, Target& target, const Settings& settings,
                                          const TableFilter& wanted,
                                          const std::function<void(const Verdict&)>& on_verdict,
                                          const std::stop_token& stop);

}  // namespace tc
