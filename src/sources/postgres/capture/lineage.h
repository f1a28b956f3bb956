// The log does not show DDL. A table's lineage holds the marks that DDL leaves in the catalog, so that two
// readings tell whether rows may have changed with nothing in the log, even while nobody was reading it. It
// also holds the columns that were added and dropped, for the log that is older than the reading.
#pragma once

#include <set>
#include <string>

#include "model/state.h"
#include "sources/postgres/capture/catalog.h"

namespace tc::pgsource {

/// A lineage is renewed at one to two times this age in transactions, long before the 32 bits of its horizon
/// could be taken for a later one.
constexpr std::uint64_t kOldestHorizon = 100'000'000;

struct Continuation {
  /// Equal to the earlier one unless something has changed.
  std::string lineage;
  /// Empty if the log tells all that became of the rows.
  std::string discontinuity;
  /// As in a SourceTable, and the leaves that those bounds are of.
  std::string departed;
  std::set<Oid> departed_leaves;
  std::set<std::uint32_t> doubted;
};

/// `earlier` is empty for a table that is seen for the first time. Gives the table's leaves their past, and
/// its new columns the values of older rows. New leaves are marked so, and are not in the lineage.
[[nodiscard]] Continuation continue_lineage(pg::Connection& connection, const std::string& earlier,
                                            const Catalog& catalog, ChosenTable& table);

/// Adds the leaves of `table` that are no longer new.
[[nodiscard]] std::string with_arrivals(const std::string& lineage, const ChosenTable& table);

/// A lineage is stored before the rows of a new leaf are. This takes out the leaves whose rows did not
/// follow, and what is no longer needed from `checkpoint` on.
[[nodiscard]] std::string stored_lineage(const TableRecord& record, Lsn checkpoint);

}  // namespace tc::pgsource
