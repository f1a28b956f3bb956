#pragma once

// What a target stores for a pipeline, in the same commits as the data.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/position.h"
#include "model/schema.h"

namespace tc {

/// Only streaming tables are consistent with each other. The rest show their last whole state.
enum class TableState : std::uint8_t { pending, copying, catching_up, streaming, blocked, dropped };

constexpr std::array<std::string_view, 6> kTableStateNames{"pending",   "copying", "catching_up",
                                                           "streaming", "blocked", "dropped"};

[[nodiscard]] inline std::string_view to_string(TableState state) {
  return kTableStateNames.at(static_cast<std::size_t>(state));
}

/// Throws `corrupt`.
[[nodiscard]] TableState parse_table_state(std::string_view name);

struct TableRecord {
  TableName name;
  TableState state = TableState::pending;
  /// Why the table is not streaming, and what would mend that.
  std::string reason;
  std::string fix;
  /// The number of finished copies.
  std::int64_t copies = 0;
  std::int64_t rows_copied = 0;
  /// The last copy holds every commit up to here.
  Position copied_at;
  /// Schema::definition() of the table in the target. Empty if the next copy can build on nothing that it
  /// has.
  std::string definition;
  /// The last schema change, or why the last copy was made, after its time.
  std::string last_change;
  /// What the source needs to tell whether the log still describes this table. Only the source reads it.
  std::string lineage;
  /// `resync` raises the first count, and the pipeline's owner raises the second to match.
  std::int64_t resyncs_requested = 0;
  std::int64_t resyncs_served = 0;

  bool operator==(const TableRecord&) const = default;
};

struct Checkpoint {
  /// The last applied commit.
  Position position;
  /// The source's identity and the place to read from. Only the source reads it. Empty before the start.
  std::string resume;
};

struct PipelineState {
  Checkpoint checkpoint;
  std::vector<TableRecord> tables;
  /// An instance owned the pipeline when this was read.
  bool is_owned = false;
};

}  // namespace tc
