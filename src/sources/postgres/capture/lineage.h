#pragma once

// The log does not show DDL. A table's lineage holds the marks that DDL leaves in the catalog, so that two
// readings tell whether rows may have changed with nothing in the log, even while nobody was reading it.

#include <string>

#include "sources/postgres/capture/catalog.h"

namespace tc::pgsource {

struct Continuation {
  /// Equal to the earlier one unless something has changed.
  std::string lineage;
  /// Empty if the log tells all that became of the rows.
  std::string discontinuity;
};

/// `earlier` is empty for a table that is seen for the first time.
[[nodiscard]] Continuation continue_lineage(pg::Connection& connection, const std::string& earlier,
                                            const ChosenTable& table, const Visibility& visibility);

}  // namespace tc::pgsource
