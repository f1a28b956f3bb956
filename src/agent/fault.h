#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

#include "io/clock.h"
#include "model/error.h"

namespace tc {

/// Ties threads together: the first to fail stops them all, and its error is the group's. Safe on any thread.
class FaultGroup {
 public:
  /// The group also stops when `outer` does.
  explicit FaultGroup(const std::stop_token& outer) : link_(outer, [this] { stop(); }) {}

  [[nodiscard]] std::stop_token token() const { return source_.get_token(); }
  void stop() { source_.request_stop(); }

  /// Runs `work`, and keeps what it throws.
  void guard(const std::function<void()>& work) {
    try {
      work();
    } catch (const Stopped&) {
      stop();
    } catch (...) {
      {
        const std::scoped_lock lock(mutex_);
        // What fails after a stop fails because of it.
        if (!first_ && !source_.stop_requested()) first_ = std::current_exception();
      }
      stop();
    }
  }

  /// Throws the first error, or else Stopped, if the group has stopped.
  void throw_if_stopped() {
    const std::scoped_lock lock(mutex_);
    if (first_) std::rethrow_exception(first_);
    if (source_.stop_requested()) throw Stopped();
  }

 private:
  std::stop_source source_;
  std::mutex mutex_;
  std::exception_ptr first_;
  std::stop_callback<std::function<void()>> link_;
};

/// A thread of a group. Going out of scope stops the whole group, and waits for this thread.
class GroupThread {
 public:
  GroupThread(FaultGroup& group, std::function<void()> work)
      : group_(group), thread_([&group, work = std::move(work)] { group.guard(work); }) {}
  ~GroupThread() { group_.stop(); }
  GroupThread(const GroupThread&) = delete;
  GroupThread& operator=(const GroupThread&) = delete;

 private:
  FaultGroup& group_;
  std::jthread thread_;
};

/// The work of a thread that waits and does `step`, until its group stops.
[[nodiscard]] inline std::function<void()> every(Duration pause, const FaultGroup& group,
                                                 std::function<void()> step) {
  return [pause, stop = group.token(), step = std::move(step)] {
    while (true) {
      sleep_for(pause, stop);
      step();
    }
  };
}

}  // namespace tc
