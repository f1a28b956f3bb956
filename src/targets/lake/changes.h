#pragma once

// Rows and changes on their way into a draft.

#include <string_view>

#include "targets/lake/draft.h"
#include "targets/lake/parquet/row_encoder.h"

namespace tc::lake {

/// Encodes rows a block at a time, and passes them to an appender.
class DraftSink {
 public:
  /// Both must outlive the sink.
  DraftSink(Draft& draft, Appender& appender)
      : draft_(draft), appender_(appender), encoder_(draft.schema(), /*identity_only=*/false) {}

  /// What the arguments point at must live until `flush`.
  void add(std::span<const Cell> cells, const LogEntry& entry = {}, StoredRow stored = {});
  /// For a row with no value, as of a truncate.
  void add_empty(const LogEntry& entry);
  void flush();

 private:
  Draft& draft_;
  Appender& appender_;
  RowEncoder encoder_;
};

/// Where changes stand in a log, beside a copy.
struct Placing {
  /// They come after a copy at this position, even if they were committed before it.
  Position floor;
  /// They come before a copy, and the log need not have the rows that they change.
  bool is_history = false;
  /// As for Copy::write_history.
  std::span<const std::uint32_t> doubted;
};

/// Applies a run of records: as their net effect in merge mode, and a row each in append mode.
void apply_changes(Draft& draft, std::string_view records, Placing placing = {});

}  // namespace tc::lake
