#pragma once

// Copies one table while the others stream. The table's changes are kept from before the snapshot is taken,
// and those that the snapshot lacks are applied to the copy. It is published at a batch's end, with exactly
// the commits that the other tables have. So no half-done copy is ever stored, and a crash just repeats it.

#include <atomic>
#include <memory>
#include <mutex>

#include "agent/context.h"
#include "agent/fault.h"

namespace tc {

/// Works on threads of its own. Its calls belong to the thread that applies. Destroying it cancels it.
class CopyJob {
 public:
  enum class Phase : std::uint8_t { loading, catching_up, waiting, failed };

  /// It is given the records of the commits after `start`.
  CopyJob(RunContext& context, SchemaPtr schema, Position start);

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  /// Takes one of the table's records.
  void keep(const Commit& commit, std::string_view record);
  /// Whether it has failed, or can be published with every commit up to `position` kept.
  [[nodiscard]] bool is_due(Position position) const;
  /// Throws what the job failed with.
  void publish(const TableRecord& record);

 private:
  void work();
  void load();
  [[nodiscard]] bool take_free_worker();
  /// Returns how many bytes there were.
  std::uint64_t apply_kept();
  void enter(Phase phase);

  RunContext& context_;
  SchemaPtr schema_;
  Position start_;
  FaultGroup group_;
  std::atomic<Phase> phase_ = Phase::loading;
  std::atomic<std::int64_t> rows_ = 0;

  std::mutex mutex_;
  std::unique_ptr<Spool> kept_;
  Position last_kept_;
  std::unique_ptr<Snapshot> snapshot_;

  std::unique_ptr<Copy> copy_;
  std::unique_ptr<GroupThread> thread_;
};

}  // namespace tc
