#pragma once

#include "model/row.h"
#include "sources/db2/decode/table.h"
#include "sources/db2/live/session.h"

namespace tc::db2 {

/// Reads all committed rows, with the cells that the log would give. Throws `transient` to give way to DDL.
void scan_table(Session& session, const Table& table, const RowSink& sink);

}  // namespace tc::db2
