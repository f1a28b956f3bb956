// Db2 cannot read a table as of a place in its log. So a share lock gives a place at which no writer is open,
// the rows are read while writers go on, and the changes from that place to the end of the reading are laid
// over them by key. That makes the copy exact. A table without a key cannot be mended so: it is read under
// the lock if that is brief, and else must not be written meanwhile.
#pragma once

#include "sources/db2/capture/overlaps.h"
#include "sources/db2/options.h"

namespace tc::db2 {

/// `budget` must outlive it, and `overlaps`.
[[nodiscard]] std::unique_ptr<Snapshot> take_snapshot(const Options& options, const Schema& schema,
                                                      Overlaps& overlaps, SpoolBudget& budget,
                                                      const std::stop_token& stop);

}  // namespace tc::db2
