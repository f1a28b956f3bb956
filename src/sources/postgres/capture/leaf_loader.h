#pragma once

// A new partition is not in the log up to its publication. So it is read under a snapshot of its own, and
// its rows are given as the inserts of a marker's transaction. From then on the log serves, less the
// transactions that the snapshot saw. The marker lies past the ATTACH, so that the default partition has let
// go of any rows in that range.

#include <map>
#include <vector>

#include "connector/source.h"
#include "io/clock.h"
#include "sources/postgres/capture/snapshot.h"

namespace tc::pgsource {

/// Belongs to the thread that follows the log, which waits while a partition is read.
class LeafLoader {
 public:
  /// `snapshots` must outlive the loader.
  LeafLoader(CaptureParts parts, Snapshots& snapshots, std::stop_token stop)
      : parts_(parts), snapshots_(snapshots), stop_(std::move(stop)) {}

  /// For each committed transaction that has changed a published table.
  void pass(Xid xid);
  /// Writes a marker if a leaf waits for one. The log has been read up to `position`.
  void tend(Lsn position);
  /// For a marker that is about to be committed. The result must be adopted before that.
  [[nodiscard]] std::vector<CatalogUpdate> load(const Commit& marker, LogSink& sink);

 private:
  void load(const Commit& marker, LogSink& sink, LeafLoad& load);

  CaptureParts parts_;
  Snapshots& snapshots_;
  std::stop_token stop_;
  /// The last marker that was written.
  Lsn asked_ = 0;
  /// By the memberships of the leaves that they are of.
  std::map<std::string, Writers> writers_;
  /// Those whose changes to a new leaf were passed over, and which may not be visible yet.
  std::vector<Xid> passed_;
  int failures_ = 0;
  Clock::time_point next_try_;
};

}  // namespace tc::pgsource
