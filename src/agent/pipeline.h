#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "agent/monitor.h"
#include "agent/settings.h"
#include "agent/table_set.h"
#include "connector/source.h"
#include "connector/target.h"

namespace tc {

/// Runs one source into one target. Every failure ends the connected run, and the next one starts from what
/// the target has stored: recovery has no other path than a start has.
class Pipeline {
 public:
  /// All must outlive the pipeline.
  Pipeline(Source& source, Target& target, const Settings& settings, Monitor& monitor);

  /// Ends only by throwing: Stopped, or an error that trying again will not mend.
  void run(const std::stop_token& stop);
  /// Applies all that the source had committed. Returns the tables that are left behind.
  [[nodiscard]] std::vector<TableRecord> run_once(const std::stop_token& stop);
  /// Has the tables copied again, all of them if none is named, and waits for that. It does the work itself
  /// while no other instance does. Returns the tables that could not be copied.
  [[nodiscard]] std::vector<TableRecord> resync(std::span<const TableName> tables,
                                                const std::stop_token& stop);
  /// Has the target's maintenance done, and waits for that. It does the work itself while no other instance
  /// runs. Returns what failed, or nothing if the target has no maintenance.
  [[nodiscard]] std::optional<Findings> maintain(const std::stop_token& stop);
  /// Removes what the pipeline has put in the source, and its state. Throws while an instance runs.
  /// Returns why something stays in the source. With `force` it does not ask whose that is.
  [[nodiscard]] std::optional<Finding> drop(bool force);

 private:
  /// Says that a standby need wait no longer.
  using GiveUp = std::function<bool()>;

  std::vector<TableRecord> run_with_retries(bool once, const GiveUp& give_up, const std::stop_token& stop);
  std::vector<TableRecord> run_connected(bool once, const GiveUp& give_up, const std::stop_token& stop);
  [[nodiscard]] std::unique_ptr<Writer> wait_for_ownership(const GiveUp& give_up,
                                                           const std::stop_token& stop);
  /// Whether the next connection may start anew, beyond the gap.
  [[nodiscard]] bool try_to_pass(const Gap& gap);
  void show_failure(const Error& error);
  void admit_new_pipeline(const std::stop_token& stop);
  void undo_start() noexcept;
  /// Else throws that the pipeline is running, and `how`.
  [[nodiscard]] std::unique_ptr<Writer> acquire_if_stopped(std::string_view how = {});
  std::optional<Finding> remove(Writer& writer, const std::optional<Checkpoint>& stored);

  Source& source_;
  Target& target_;
  const Settings& settings_;
  Monitor& monitor_;
  SpoolBudget budget_;
  Setbacks setbacks_;
  /// `resync --all` takes another database, and what an earlier pipeline of this name left in the source. Its
  /// stored requests give a later run no such right.
  bool takes_any_source_ = false;
  /// This process created the pipeline, which has yet to store its first checkpoint.
  bool is_unborn_ = false;
  bool has_run_ = false;
  /// The last try got as far as the target.
  bool has_target_ = false;
  /// Every table is to be copied, and the log is read only for their history, or to know the source by.
  bool spares_log_ = false;
  bool has_found_gap_ = false;
};

}  // namespace tc
