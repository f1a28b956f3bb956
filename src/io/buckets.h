#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "io/spool.h"

namespace tc {

/// Groups any number of entries by a hash, so that each group can be worked on in memory.
class Buckets {
 public:
  /// Passes a group's entries to `visit`, in the order in which they were added. To be called once.
  using Group = std::function<void(const std::function<void(std::string_view)>& visit)>;

  /// `budget` must outlive the buckets.
  explicit Buckets(SpoolBudget& budget) : Buckets(budget, 0) {}

  /// Adds one entry, given in two parts. Safe on any thread.
  void add(std::uint32_t hash, std::string_view head, std::string_view tail = {});
  /// Calls `work` for each group, side by side. A group is small unless many entries have the same hash.
  void drain(std::size_t threads, const std::function<void(const Group&)>& work);

 private:
  struct Bucket {
    explicit Bucket(SpoolBudget& budget) : entries(budget) {}
    std::mutex mutex;
    Spool entries;
  };

  /// Goes by that byte of the hash.
  Buckets(SpoolBudget& budget, unsigned byte);

  SpoolBudget& budget_;
  unsigned byte_;
  std::deque<Bucket> buckets_;
};

}  // namespace tc
