#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "agent/monitor.h"

namespace tc {

/// Samples a monitor for as long as it lives, so that the page's charts are full when it is opened.
class History {
 public:
  /// `monitor` must outlive the history.
  explicit History(const Monitor& monitor);

  /// The body of /history.
  [[nodiscard]] std::string json() const;

 private:
  struct Sample {
    std::int64_t time_ms = 0;
    std::optional<double> lag_seconds;
    LogGauges log;
    Counters counters;
  };

  mutable std::mutex mutex_;
  std::deque<Sample> samples_;
  std::jthread thread_;
};

}  // namespace tc
