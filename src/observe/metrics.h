#pragma once

#include <string>

#include "agent/monitor.h"

namespace tc {

/// The body of /metrics, in Prometheus's text format. A gauge whose value is unknown is left out.
[[nodiscard]] std::string metrics_text(const Status& status);

}  // namespace tc
