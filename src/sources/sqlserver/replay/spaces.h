// What a RowStore holds beside the rows of partitions.
#pragma once

#include "model/change.h"
#include "sources/sqlserver/decode/system_tables.h"
#include "sources/sqlserver/replay/row_store.h"

namespace tc::mssql {

/// The pieces of off-row values, by address. They outlive a rebuild of their partition.
constexpr Space kPieces = 1;
/// By blob id: the partition and the identity of the row that points at it.
constexpr Space kOwners = 2;
/// Only in an undo log, by partition: why it was lost before it was truncated.
constexpr Space kLosses = 5;
/// Likewise, by blob id: the cause of an orphan that has found its row.
constexpr Space kOrphans = 6;
/// Likewise, by object: the first write to its rows in the catalog.
constexpr Space kUnsettled = 7;

/// Where a rollback has left a stored row as it was: a byte, then the row as readers see it, if they see one.
[[nodiscard]] constexpr Space shown_rows(PartitionId partition) { return partition | 3U; }
/// By table and primary key: the row to which the transaction has given it.
[[nodiscard]] constexpr Space claimed_keys(TxnId txn) { return txn << 16U | 4U; }

[[nodiscard]] constexpr Space space_of(SystemTable table) { return Space{std::to_underlying(table)} << 16U; }
[[nodiscard]] constexpr bool is_of_rows(Space space) { return (space & 0xFFFFU) == 0; }

}  // namespace tc::mssql
