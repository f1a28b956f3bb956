#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "connector/source.h"
#include "model/state.h"

namespace tc {

enum class RunState : std::uint8_t { starting, standby, running, reconnecting, stopped };
constexpr std::array<std::string_view, 5> kRunStateNames{"starting", "standby", "running", "reconnecting",
                                                         "stopped"};

/// What closed a batch.
enum class BatchEnd : std::uint8_t { max_rows, flush_interval, caught_up };
constexpr std::array<std::string_view, 3> kBatchEndNames{"max_rows", "flush_interval", "caught_up"};

struct TableStatus {
  TableState state = TableState::pending;
  std::string reason;
  std::string fix;
  std::string last_change;
  std::int64_t copies = 0;
  /// By the copy under way, or else the last.
  std::int64_t rows_copied = 0;

  [[nodiscard]] static TableStatus of(const TableRecord& record) {
    return {.state = record.state,
            .reason = record.reason,
            .fix = record.fix,
            .last_change = record.last_change,
            .copies = record.copies,
            .rows_copied = record.rows_copied};
  }
};

/// Since the process started.
struct Counters {
  std::uint64_t changes = 0;
  std::uint64_t transactions = 0;
  std::array<std::uint64_t, kBatchEndNames.size()> batches{};
  std::uint64_t spilled_bytes = 0;
  std::uint64_t copied_rows = 0;
  std::uint64_t rescued_values = 0;
  std::uint64_t reconnects = 0;
};

struct Status {
  std::string pipeline;
  RunState state = RunState::starting;
  /// False if it was made from the checkpoint.
  bool is_live = true;
  std::optional<std::string> position;
  LogGauges log;
  /// When the oldest commit that is read but not yet applied happened, in microseconds since 1970.
  std::optional<std::int64_t> behind_since_us;
  /// Why it is reconnecting.
  std::optional<Finding> error;
  std::map<TableName, TableStatus> tables;
  Counters counters;
};

/// The status of this process, for any thread to read or change.
class Monitor {
 public:
  explicit Monitor(std::string pipeline) : status_{.pipeline = std::move(pipeline)} {}

  template <std::invocable<Status&> Change>
  void update(Change change) {
    const std::scoped_lock lock(mutex_);
    change(status_);
  }

  [[nodiscard]] Status status() const {
    const std::scoped_lock lock(mutex_);
    return status_;
  }

 private:
  mutable std::mutex mutex_;
  Status status_;
};

}  // namespace tc
