#pragma once

#include <string>
#include <string_view>

#include "model/change.h"

namespace tc {

/// Gathers one table's changes, each transaction's behind its own record.
class ChangeRun {
 public:
  void add(const Commit& commit, std::string_view record) {
    if (records_.empty() || commit.position != last_)
      append_record(records_, Change::transaction(commit, {}));
    last_ = commit.position;
    records_ += record;
  }

  [[nodiscard]] std::string_view records() const { return records_; }
  /// Keeps little, since every table has a run.
  void clear() { recycle(records_, 4 * kKiB); }

 private:
  std::string records_;
  Position last_;
};

}  // namespace tc
