#pragma once

// A status in the forms that people and programs read.

#include <optional>
#include <string>

#include "agent/monitor.h"

namespace tc {

/// Nothing unless an instance is running, since only it can tell.
[[nodiscard]] std::optional<double> lag_seconds(const Status& status);

/// As in "1.5 GiB".
[[nodiscard]] std::string size_text(std::int64_t bytes);

/// The body of /status.
[[nodiscard]] std::string status_json(const Status& status);
/// Whether `json` is the status of the instance that owns or is starting the pipeline of `wanted`.
[[nodiscard]] bool speaks_for(const std::string& json, const Status& wanted);
/// Lines for people, from what status_json gave.
[[nodiscard]] std::string status_text(const std::string& json);
/// One line for a terminal.
[[nodiscard]] std::string progress_line(const Status& status);

}  // namespace tc
