#pragma once

#include <array>
#include <deque>
#include <functional>
#include <mutex>
#include <string>

#include "io/spool.h"

namespace tc {

/// Groups any number of entries by a hash, so that each group can be worked on in memory.
class Buckets {
 public:
  /// Passes a group's entries to `visit`, in the order in which they were added. To be called once.
  using Group = std::function<void(const std::function<void(std::string_view)>& visit)>;

  /// The first groups go by the low byte of the hash.
  static constexpr std::size_t kBuckets = 256;

  /// Adds entries from one thread, many under one lock. They count once it is flushed.
  class Writer {
   public:
    explicit Writer(Buckets& buckets) : buckets_(buckets) {}

    void add(std::uint32_t hash, std::string_view entry);
    void flush();

   private:
    void flush(std::size_t bucket);

    Buckets& buckets_;
    std::array<std::string, kBuckets> entries_;
  };

  /// `budget` must outlive the buckets.
  explicit Buckets(SpoolBudget& budget) : Buckets(budget, 0) {}

  /// Removes the entries whose hash has that low byte.
  void discard(std::size_t bucket) { buckets_[bucket].entries.truncate(0); }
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
