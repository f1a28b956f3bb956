// What a server and its user must have.
#pragma once

#include <span>

#include "connector/finding.h"
#include "sources/db2/decode/table.h"
#include "sources/db2/live/session.h"

namespace tc::db2 {

/// What is missing for the log to be read, and `tables` to be copied.
[[nodiscard]] Findings check_requirements(Session& session, std::span<const TablePtr> tables);

[[nodiscard]] Finding circular_logging();

}  // namespace tc::db2
