#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "clients/postgres/types.h"
#include "connector/finding.h"

namespace tc::pgtarget {

/// Starts the name of the index by which rows without a key are found.
constexpr std::string_view kRowIndexPrefix = "_tc_rows_";

/// Where one of a schema's columns goes.
struct TargetColumn {
  /// Quoted.
  std::string name;
  std::string declared_type;
  /// Without a length, so that a value that is too long fails and is not cut short.
  std::string type;
  /// Under any domains.
  std::string base_type;
  std::string equality;
  /// Binary COPY takes the column's cells as they are.
  bool takes_cells = false;
  bool has_source_type = false;
  bool is_generated = false;
};

/// A table of the target, seen as the place for a schema's rows.
struct TargetTable {
  pg::Oid oid = 0;
  /// Quoted and qualified.
  std::string name;
  /// Changes with whatever could change what is written to it.
  std::string stamp;
  bool is_partitioned = false;
  bool is_partition = false;
  /// It is a table, and we see all its rows.
  bool is_readable = false;
  /// One for each column of the schema, unless there is a misfit.
  std::vector<TargetColumn> columns;
  bool has_rescued = false;
  /// The user's own table may have it in another type.
  bool has_jsonb_rescued = false;
  /// No others, in the same order, and of the same types.
  bool has_same_columns = false;
  /// A generated column whose expression reads otherwise than the source's.
  std::string other_expression;
  /// One that the target computes, or an input of it, whose type or collation is not the source's.
  std::string other_operand;
  bool has_key_index = false;
  bool has_row_index = false;
  /// How many columns that index has, or is to have at most. Before PostgreSQL 18 its expression must fit on
  /// a page, which about 300 do.
  std::size_t row_index_columns = 128;
  /// An UPDATE of many rows could fail where the source's changes did not: rows may trade a unique value,
  /// or set an identity column.
  bool forbids_update = false;
  /// Why it cannot take the rows.
  std::optional<Finding> misfit;

  /// The name for UPDATE, DELETE and SELECT.
  [[nodiscard]] std::string only() const { return is_partitioned ? name : "ONLY " + name; }
};

/// Nothing if no relation has that name.
[[nodiscard]] std::optional<TargetTable> describe_table(pg::Connection& connection, pg::TypeCatalog& types,
                                                        const TableName& name, const Schema& schema);

/// Where a schema's rows are to go.
struct Destination {
  TableName name;
  const Schema* schema = nullptr;
};

/// The description of a wide table takes tens of KiB.
constexpr std::ptrdiff_t kTablesDescribedAtOnce = 250;

/// In one round trip, and one more for each that brings new types.
[[nodiscard]] std::vector<std::optional<TargetTable>> describe_tables(
    pg::Connection& connection, pg::TypeCatalog& types, std::span<const Destination> destinations);

/// The places of those whose name may no longer lead to such a table. It goes with what is enqueued.
[[nodiscard]] std::vector<std::size_t> find_altered(pg::Connection& connection,
                                                    std::span<const TargetTable* const> tables);

}  // namespace tc::pgtarget
