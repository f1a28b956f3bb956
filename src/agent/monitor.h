#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "connector/source.h"
#include "io/clock.h"
#include "model/state.h"

namespace tc {

enum class RunState : std::uint8_t { starting, standby, running, reconnecting, stopped };
constexpr std::array<std::string_view, 5> kRunStateNames{"starting", "standby", "running", "reconnecting",
                                                         "stopped"};

/// What closed a batch.
enum class BatchEnd : std::uint8_t { max_rows, flush_interval, caught_up };
constexpr std::array<std::string_view, 3> kBatchEndNames{"max_rows", "flush_interval", "caught_up"};

/// Of a copy whose rows are being read.
struct CopyProgress {
  Clock::time_point start;
  /// A guess. Zero if there is none.
  std::int64_t expected_rows = 0;
};

struct TableStatus {
  TableState state = TableState::pending;
  std::string reason;
  std::string fix;
  std::string last_change;
  std::int64_t copies = 0;
  /// By the copy under way, or else the last.
  std::int64_t rows_copied = 0;
  std::optional<CopyProgress> copy;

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
  /// A digest of where its source and target are, since two pipelines can have one name.
  std::string place;
  RunState state = RunState::starting;
  /// False if it was made from the checkpoint.
  bool is_live = true;
  Clock::time_point start = Clock::now();
  /// For how long a batch may stay open.
  Duration commit_interval{};
  std::optional<std::string> position;
  LogGauges log;
  /// When the oldest commit that is read but not yet applied happened, in microseconds since 1970.
  std::optional<std::int64_t> behind_since_us;
  /// Since when the log has been well ahead with no commit coming from it.
  std::optional<std::int64_t> stalled_since_us;
  /// Why it is reconnecting.
  std::optional<Finding> error;
  std::map<TableName, TableStatus> tables;
  /// The last few, each as a table's `last_change`, in the order of their times.
  std::set<std::pair<std::string, TableName>> schema_changes;
  Counters counters;

  void show(const TableName& name, TableStatus table) {
    constexpr std::size_t kChangesKept = 50;
    if (!table.last_change.empty()) schema_changes.emplace(table.last_change, name);
    if (schema_changes.size() > kChangesKept) schema_changes.erase(schema_changes.begin());
    if (table.state == TableState::copying) table.copy = tables[name].copy;
    tables[name] = std::move(table);
  }
};

/// The status of this process, for any thread to read or change.
class Monitor {
 public:
  explicit Monitor(Status first) : status_(std::move(first)) {}

  template <std::invocable<Status&> Change>
  void update(Change change) {
    const std::scoped_lock lock(mutex_);
    change(status_);
  }

  template <std::invocable<const Status&> Look>
  [[nodiscard]] auto read(Look look) const {
    const std::scoped_lock lock(mutex_);
    return look(status_);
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
