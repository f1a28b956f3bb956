// What a table's list of snapshots tells: what others have done since our last commit, and what may expire.
#pragma once

#include "targets/lake/iceberg/manifests.h"
#include "targets/lake/versioned_log.h"

namespace tc::lake {

/// The current snapshot, then those of its ancestors that the table still has. They point into `metadata`.
[[nodiscard]] std::vector<const Json*> ancestry(const Json& metadata);

enum class Sequel : std::uint8_t {
  same_rows,
  other_rows,
  rolled_back,
  /// Some snapshots have expired. The others changed no row.
  unknown,
};

/// What has followed the snapshot with this id and sequence number.
[[nodiscard]] Sequel sequel_of(const Json& metadata, std::int64_t id, std::int64_t sequence);

/// The ids of the snapshots that were replaced before the cutoff, or are too many. Tags stay, and other
/// branches with their ancestors.
[[nodiscard]] std::set<std::int64_t> expired_snapshots(const Json& metadata, std::int64_t cutoff_ms);

/// Adds the names of these manifest lists, and of all that they lead to. What is in `names` is not read
/// again.
void add_files_under(const IcebergFolder& folder, const std::vector<std::string>& manifest_lists,
                     std::set<std::string>& names);

}  // namespace tc::lake
