#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "model/error.h"

namespace tc {

using namespace std::chrono_literals;

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

/// Since 1970.
[[nodiscard]] inline std::int64_t now_ms() {
  return std::chrono::system_clock::now().time_since_epoch() / 1ms;
}

/// Throws Stopped as soon as `stop` is triggered.
inline void sleep_for(Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  if (stop.stop_requested()) throw Stopped();
}

/// `first` after one failure, doubling with each further one up to `most`.
[[nodiscard]] inline Duration backoff(int failures, Duration first, Duration most) {
  return std::min(first * (1L << std::clamp(failures - 1, 0, 20)), most);
}

/// Paces work that is done now and then.
class Interval {
 public:
  explicit Interval(Duration period) : period_(period) {}

  /// True at most once a period.
  [[nodiscard]] bool due() {
    if (Clock::now() - last_ < period_) return false;
    restart();
    return true;
  }
  void restart() { last_ = Clock::now(); }

 private:
  Duration period_;
  Clock::time_point last_ = Clock::now();
};

}  // namespace tc
