#pragma once

#include "clients/postgres/connection.h"
#include "connector/schema_change.h"
#include "targets/postgres/table.h"

namespace tc::pgtarget {

[[nodiscard]] bool renames_a_column(const SchemaChange& change);

/// Changes the columns of `table`, which describes the earlier schema, in the caller's transaction. The types
/// that it needs must be there.
void alter_table(pg::Connection& connection, const TableName& name, const TargetTable& table,
                 const SchemaChange& change, bool is_ours);

}  // namespace tc::pgtarget
