#pragma once

// Each row of either side becomes a hash of its key and digests of its values. These are grouped by key on
// disk, along with the changes that the target has yet to apply, which are played over the target's digests.
// So neither side is sorted or held in memory.

#include <absl/container/flat_hash_set.h>

#include <array>
#include <atomic>
#include <memory>

#include "agent/verify/verdict.h"
#include "connector/change_run.h"
#include "io/buckets.h"

namespace tc {

/// Compares one table. First it takes the pending changes, then the rows of both sides, on any thread.
class Comparison {
 public:
  /// The changes that it can follow of a key with a value that is not in the log.
  static constexpr std::size_t kMostMoves = 200'000;

  /// Both must outlive this.
  Comparison(const Schema& schema, SpoolBudget& budget);

  /// For an insert, update, delete or truncate. Throws `transient` past `kMostMoves`.
  void add_pending(const Commit& commit, const Change& change, std::string_view record);
  /// Not after a pending truncate.
  [[nodiscard]] bool needs_target() const { return needs_target_; }
  void add_source(std::string_view rows) { add_rows(Side::source, rows); }
  void add_target(std::string_view rows) { add_rows(Side::target, rows); }
  /// Fills in the wrong rows.
  void finish(std::size_t threads, Verdict& verdict);

 private:
  /// What an entry is of. A row that an update moves `leaves` one key and then `enters` another.
  enum class Side : std::uint8_t { source, target, insert, update, remove, leaves, enters };
  using Key = std::pair<std::uint64_t, std::uint64_t>;
  class Encoder;
  class Ledger;

  void add_rows(Side side, std::string_view rows);

  const Schema& schema_;
  /// The rows of both sides end with a cell for those values. No change carries them.
  bool has_computed_;
  SpoolBudget& budget_;
  std::unique_ptr<ChangeSpool> pending_;
  bool needs_target_ = true;
  /// The columns that a pending update leaves out. Each has a digest of its own, after that of all others.
  std::vector<std::size_t> apart_;
  /// The keys that such an update moves a row between. They are all in one group.
  absl::flat_hash_set<Key> linked_;
  Buckets buckets_;
  /// For each bucket: the sum of a hash of each of the source's entries, less the target's. Where that is
  /// zero and nothing is pending, the two are equal.
  std::array<std::atomic<std::uint64_t>, Buckets::kBuckets> balances_{};
  std::shared_ptr<Encoder> encoder_;
};

}  // namespace tc
