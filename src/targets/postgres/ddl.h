#pragma once

#include <optional>
#include <string>

#include "clients/postgres/connection.h"
#include "connector/finding.h"

namespace tc::pgtarget {

/// False for an empty name.
[[nodiscard]] bool has_collation(pg::Connection& connection, const std::string& name);

/// Makes the schemas and types that a table needs, in the caller's transaction, and adds missing labels to
/// enums. Stops at the first that takes the user, such as an extension, and returns that. Some is deferred.
[[nodiscard]] std::optional<Finding> create_prerequisites(pg::Connection& connection,
                                                          const TableName& destination, const Schema& schema);

/// A column's type, and its collation if the target has that.
[[nodiscard]] std::string type_clause(pg::Connection& connection, const Schema& schema, const Column& column);

/// Deferred. If the schema is not there, makes it and then runs `more`, which is PL/pgSQL.
void create_schema(pg::Connection& connection, const std::string& name, std::string_view more = {});

/// Deferred. Without its key, which is faster to build after the load.
void create_table(pg::Connection& connection, const TableName& name, const Schema& schema, bool uses_lz4);
void add_key(pg::Connection& connection, const TableName& name, const Schema& schema);

}  // namespace tc::pgtarget
