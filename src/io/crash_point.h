// The steps at which a crash matters. In the product, passing one does nothing. The tests link a second
// program, `twincommit_crashing`, with a `crash_point` that kills or freezes the process at a chosen step.
#pragma once

#include <cstdint>

namespace tc {

/// Each is named for what has just happened. The tests read this list, and crash at every one.
enum class Step : std::uint8_t {
  // Starting
  ownership_taken,
  state_opened,
  publication_created,
  slot_created,
  // Streaming
  changes_spilled,
  batch_written,
  batch_committed,
  acknowledged,
  alteration_begun,
  table_altered,
  // Copying, the first time or anew
  resync_requested,
  snapshot_taken,
  copy_begun,
  rows_loaded,
  copy_loaded,
  copy_caught_up,
  copy_published,
  // Dropping
  slot_dropped,
  source_dropped,
  // In any lake
  lake_file_uploaded,
  lake_table_committed,
  lake_object_staged,
  lake_object_written,
  lake_object_removed,
  // In Delta and Iceberg
  maintenance_files_compacted,
  maintenance_compaction_committed,
  maintenance_snapshots_expired,
  maintenance_files_removed,
};

void crash_point(Step step);

}  // namespace tc
