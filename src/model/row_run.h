#pragma once

#include <concepts>
#include <string>
#include <utility>

#include "model/row.h"

namespace tc {

/// Gathers rows, and passes them on in runs that fit the CPU's cache.
class RowRun {
 public:
  /// `sink` must outlive the run.
  explicit RowRun(const RowSink& sink) : sink_(sink) {}

  /// `append` adds one row to the string that it is given.
  template <std::invocable<std::string&> Append>
  void add(Append append) {
    append(rows_);
    ++count_;
    if (rows_.size() >= kBytes) flush();
  }

  void flush() {
    if (count_ > 0) sink_(rows_, std::exchange(count_, 0));
    recycle(rows_, 4 * kBytes);
  }

 private:
  static constexpr std::size_t kBytes = 256 * kKiB;

  const RowSink& sink_;
  std::string rows_;
  std::size_t count_ = 0;
};

}  // namespace tc
