// Reads the tables of Sys as of an SCN.
#pragma once

#include "connector/table_filter.h"
#include "sources/oracle/dictionary/dictionary.h"
#include "sources/oracle/live/instance.h"

namespace tc::oracle {

/// All users and tablespaces, the tables of Sys, and the objects of each user whom `filter` may match.
[[nodiscard]] Dictionary query_dictionary(SqlSession& session, const ServerInstance& instance, Scn scn,
                                          const TableFilter& filter);
/// All users and tablespaces, and the objects of that name.
[[nodiscard]] Dictionary query_dictionary(SqlSession& session, const ServerInstance& instance, Scn scn,
                                          const TableName& name);

}  // namespace tc::oracle
