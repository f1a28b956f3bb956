// Merges the threads' records in order of SCN. Each thread has a bound below which it can bring nothing more,
// and only records below the lowest bound are released. Only the thread with that bound is read, so about one
// log write of each is held. Time alone never passes an idle thread: only its redo or the server's word does.
#pragma once

#include <absl/functional/function_ref.h>

#include <deque>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/position.h"
#include "sources/oracle/log/thread_reader.h"

namespace tc::oracle {

struct Record {
  const PlacedWrite& write;
  const RecordRef& ref;

  [[nodiscard]] Position position() const;
  [[nodiscard]] std::uint32_t block() const { return write.place.block + write.write.block_of(ref); }
  [[nodiscard]] Error damaged(std::string_view what) const;
};

/// The bytes of a Place for each thread that was known. Reading from there gives every record from some
/// moment on.
using Cursor = std::shared_ptr<const std::string>;

class Merger {
 public:
  /// `finder` and `rules` must outlive it. All below `done_scn` has been dealt with, as far as `from` has
  /// threads.
  Merger(LogFinder& finder, const LogRules& rules, std::span<const Place> from, Scn done_scn);

  /// Another one, which reads on from `places`.
  [[nodiscard]] Merger fork() const { return {finder_, rules_, places(), done_scn_}; }
  /// Whether logs that are not there may still come.
  [[nodiscard]] bool is_patient() const { return rules_.patience > Duration(); }
  /// Learns of new logs and threads, and how far the idle ones are.
  void survey();
  /// Reads one log write, and releases what it can. False if that got nowhere.
  [[nodiscard]] bool advance(absl::FunctionRef<void(const Record&)> visit);

  /// All records below it have been released.
  [[nodiscard]] Scn bound() const { return bound_; }
  /// The thread that holds back records of others, or 0 if none does.
  [[nodiscard]] Thread laggard() const;
  /// Only a survey can tell of more.
  [[nodiscard]] bool needs_survey() const;
  /// For the record that is being released, or else the next.
  [[nodiscard]] std::vector<Place> places() const;
  [[nodiscard]] const Cursor& cursor();
  /// Appends the places of `cursor`, and the first ones of the threads that have been added since.
  void append_places(const Cursor& cursor, std::string& to) const;
  /// Appends as many: for each thread, that of the first write of which no record has been released.
  void append_unread_places(std::string& to) const;

 private:
  struct Lane {
    ThreadReader reader;
    Place first;
    ThreadState state;
    /// By the server's word.
    Scn promised = 0;
    /// It was closed before all that matters, and its logs are gone.
    bool is_retired = false;
    std::list<PlacedWrite> writes;
    /// The next record of the first of them.
    std::size_t next = 0;

    [[nodiscard]] Place place() const { return writes.empty() ? reader.place() : writes.front().place; }
    [[nodiscard]] Scn bound() const { return std::max(reader.bound(), promised); }
  };

  void add_lane(const ThreadState& state);
  /// Into the first spare write.
  [[nodiscard]] bool read(Lane& lane);
  void take_promise(Lane& lane) const;
  [[nodiscard]] Scn horizon() const { return surveyed_ == kNoScn ? kNoScn : surveyed_ + 1; }
  void release(Scn below, absl::FunctionRef<void(const Record&)> visit);

  LogFinder& finder_;
  const LogRules& rules_;
  std::deque<Lane> lanes_;
  std::list<PlacedWrite> spare_;
  Scn surveyed_ = 0;
  Scn bound_ = 0;
  Scn done_scn_;
  Cursor cursor_;
};

}  // namespace tc::oracle
