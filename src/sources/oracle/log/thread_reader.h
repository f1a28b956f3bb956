// Reads one thread's logs in order, write by write. Every copy of a log is treated alike: its header tells
// whether it still holds the log and whether that is finished, and what one copy lacks is sought in the
// others.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "io/clock.h"
#include "sources/oracle/decode/log_write.h"
#include "sources/oracle/log/finder.h"
#include "sources/oracle/log/log_file.h"

namespace tc::oracle {

/// The start of a log write, or the end of a thread so far.
struct Place {
  /// The first SCN of the log, and the checksum of the block before, tell another history. Zero if not known.
  Scn log_scn = 0;
  std::uint32_t prior_checksum = 0;
  std::uint32_t thread = 0;
  Sequence sequence = 0;
  std::uint32_t block = kFirstRedoBlock;
};

struct PlacedWrite {
  Place place;
  std::shared_ptr<const std::filesystem::path> path;
  LogWrite write;
};

/// What all threads of a reading share.
struct LogRules {
  /// Zero for any.
  std::uint32_t database_id = 0;
  std::uint32_t resetlogs_id = 0;
  /// How long a log may stay missing, short or damaged, as it may be being written or copied.
  Duration patience{};
};

/// `detail` is a sentence, or empty.
[[nodiscard]] Gap missing_log(const Place& place, std::string_view detail);

class ThreadReader {
 public:
  /// `finder` and `rules` must outlive it.
  ThreadReader(LogFinder& finder, const LogRules& rules, Place from)
      : finder_(finder), rules_(rules), place_(from) {}

  /// False if there is none now. `newest` is the thread's last known sequence. In a cluster SCNs may leap
  /// between two logs, as the thread can have been disabled. If the log `may_be_gone`, a fault is not thrown.
  [[nodiscard]] bool read(PlacedWrite& into, Sequence newest, bool is_in_cluster, bool may_be_gone = false);
  /// The next reading goes by the log as it is then.
  void forget_read_ahead() {
    if (file_) file_->forget();
  }
  /// After a fault.
  void move_to(Place place) {
    place_ = place;
    fault_since_.reset();
  }
  [[nodiscard]] const Place& place() const { return place_; }
  /// No record is to come below it.
  [[nodiscard]] Scn bound() const { return bound_; }
  /// The last reading met the end of what is written, and no fault.
  [[nodiscard]] bool is_at_end() const { return !fault_since_; }

 private:
  [[nodiscard]] bool try_read(PlacedWrite& into, Sequence newest, bool is_in_cluster);
  void open(bool is_in_cluster);
  void require_same_history(bool is_in_cluster);
  /// False if a block is not written yet.
  [[nodiscard]] bool read_write(PlacedWrite& into);
  [[nodiscard]] bool is_ours(const std::optional<LogHeader>& header) const;

  LogFinder& finder_;
  const LogRules& rules_;
  Place place_;
  Scn bound_ = 0;
  std::unique_ptr<LogFile> file_;
  std::shared_ptr<const std::filesystem::path> path_;
  LogHeader header_;
  /// Which of the copies to try first, and how many there were.
  std::size_t turn_ = 0;
  std::size_t copies_ = 0;
  /// A member that the server has given up looks like an idle log.
  Interval same_copy_{2s};
  std::optional<Clock::time_point> fault_since_;
  /// Of all copies. A fault is no fault while they grow.
  std::uintmax_t bytes_ = 0;
};

}  // namespace tc::oracle
