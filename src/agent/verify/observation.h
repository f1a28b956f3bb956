#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "agent/fault.h"
#include "agent/transaction_buffer.h"
#include "connector/change_run.h"
#include "connector/source.h"

namespace tc {

/// Reads the log beside the pipeline, on threads of its own, and keeps the changes of some tables. Its calls
/// throw what those threads failed with.
class Observation {
 public:
  /// `source` and `budget` must outlive this. It returns once the catalog has been read.
  Observation(Source& source, const PipelineState& state, const std::set<TableName>& wanted,
              SpoolBudget& budget, const std::stop_token& stop);

  [[nodiscard]] Capture& capture() { return *capture_; }
  [[nodiscard]] std::stop_token token() const { return group_.token(); }
  /// Throws what has stopped it, if anything has.
  void check() { group_.throw_if_stopped(); }

  /// The chosen tables, as the first reading showed them.
  [[nodiscard]] const std::map<TableName, SourceTable>& tables() const { return first_; }
  /// Whether a later reading has shown it otherwise.
  [[nodiscard]] bool has_changed(const TableName& table);
  void wait_for(Position position);
  /// Its changes so far. No more are kept.
  [[nodiscard]] std::unique_ptr<ChangeSpool> take_changes(const TableName& table);

 private:
  void consume(Parcel& parcel);
  void adopt(std::vector<SourceTable> reading);

  FaultGroup group_;
  std::unique_ptr<Capture> capture_;
  ParcelQueue queue_;
  TransactionBuffer buffer_;

  std::mutex mutex_;
  std::condition_variable_any has_news_;
  bool has_reading_ = false;
  std::map<TableName, SourceTable> first_;
  std::map<SchemaNumber, TableName> names_;
  std::set<TableName> changed_;
  std::map<TableName, std::unique_ptr<ChangeSpool>> changes_;
  Commit current_;

  std::vector<std::unique_ptr<GroupThread>> threads_;
};

}  // namespace tc
