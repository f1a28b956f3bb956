#pragma once

#include <map>
#include <vector>

#include "clients/postgres/connection.h"
#include "sources/postgres/capture/catalog.h"

namespace tc::pgsource {

/// Gives the levels of each leaf's path their bounds, in terms of the table's columns. Takes no lock.
void read_bounds(pg::Connection& connection, const std::map<Oid, std::vector<Attribute>>& attributes,
                 std::vector<ChosenTable>& tables);

/// Whether every partition on the way to the table's leaves is still attached as it was.
[[nodiscard]] bool is_still_attached(pg::Connection& connection, const ChosenTable& table);

}  // namespace tc::pgsource
