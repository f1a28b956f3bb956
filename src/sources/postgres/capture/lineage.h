// The log does not show DDL. A table's lineage holds the marks that DDL leaves in the catalog, so that two
// readings tell whether rows may have changed with nothing in the log, even while nobody was reading it. It
// also holds the columns that were added and dropped, for the log that is older than the reading.
#pragma once

#include <string>

#include "sources/postgres/capture/catalog.h"

namespace tc::pgsource {

struct Continuation {
  /// Equal to the earlier one unless something has changed.
  std::string lineage;
  /// Empty if the log tells all that became of the rows.
  std::string discontinuity;
};

/// `earlier` is empty for a table that is seen for the first time. Gives the table's leaves their past, and
/// its new columns the values of older rows.
[[nodiscard]] Continuation continue_lineage(pg::Connection& connection, const std::string& earlier,
                                            const Catalog& catalog, ChosenTable& table);

}  // namespace tc::pgsource
