#pragma once

#include "connector/finding.h"
#include "sources/oracle/live/instance.h"

namespace tc::oracle {

/// Of what the database writes into its logs, and whether it keeps them.
[[nodiscard]] Findings check_settings(SqlSession& session, const ServerInstance& instance);

}  // namespace tc::oracle
