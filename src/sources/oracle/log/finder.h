#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "sources/oracle/decode/address.h"

namespace tc::oracle {

using Thread = std::uint16_t;
using Sequence = std::uint32_t;

struct ThreadState {
  Thread thread = 0;
  /// Of its newest log.
  Sequence sequence = 0;
  /// No instance writes it.
  bool is_closed = false;
  /// Once all blocks before that one of that log are read, it can bring nothing below `last_scn`. Zero if
  /// there is no such word.
  Sequence last_sequence = 0;
  std::uint32_t last_block = 0;
  Scn last_scn = 0;
  /// Only for files: where the oldest one starts.
  Scn first_scn = 0;
};

struct Survey {
  /// Read before the threads. One that is closed or not listed can bring nothing up to here, beyond what
  /// its logs hold now. kNoScn for files.
  Scn scn = kNoScn;
  /// All that have ever had a log.
  std::vector<ThreadState> threads;
};

/// Paths on this machine.
struct LogCopies {
  /// The members of the group that holds or held it. Their headers tell whether they still do.
  std::vector<std::filesystem::path> online;
  std::vector<std::filesystem::path> archived;
};

/// Knows where the logs are. Use from one thread at a time.
class LogFinder {
 public:
  virtual ~LogFinder() = default;

  [[nodiscard]] virtual Survey survey() = 0;
  /// Both are empty if it has not been written yet, or is gone. Throws if it lies only where it cannot be
  /// read.
  [[nodiscard]] virtual LogCopies find(Thread thread, Sequence sequence) = 0;
  /// The thread's last log that starts at or before `scn`, or its first one if it began only later.
  /// Throws a Gap if that log is no longer known.
  [[nodiscard]] virtual Sequence sequence_at(Thread thread, Scn scn) = 0;
};

}  // namespace tc::oracle
