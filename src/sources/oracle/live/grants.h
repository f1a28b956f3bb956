// Finds missing rights by trying them, which also counts those that come through roles.
#pragma once

#include <optional>

#include "connector/finding.h"
#include "model/schema.h"
#include "sources/oracle/decode/address.h"
#include "sources/oracle/live/session.h"

namespace tc::oracle {

/// On the views and the dictionary.
[[nodiscard]] std::optional<Finding> missing_system_grants(SqlSession& session);
[[nodiscard]] std::optional<Finding> missing_table_grants(SqlSession& session, const TableName& table,
                                                          Scn scn);

}  // namespace tc::oracle
