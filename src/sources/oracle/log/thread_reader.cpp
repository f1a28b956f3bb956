#include "sources/oracle/log/thread_reader.h"

#include <format>

namespace tc::oracle {

Gap missing_log(const Place& place, std::string_view detail) {
  return {std::format("The log of thread {}, sequence {} is missing from block {} on.{}{}", place.thread,
                      place.sequence, place.block, detail.empty() ? "" : " ", detail),
          "Restore its archived copy where this user can read it. If there is none, run `twincommit resync "
          "--all`."};
}

bool ThreadReader::read(PlacedWrite& into, Sequence newest, bool is_in_cluster, bool may_be_gone) {
  for (std::size_t failures = 0;; ++turn_) {
    try {
      const bool has_read = try_read(into, newest, is_in_cluster);
      fault_since_.reset();
      return has_read;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::transient) throw;
      file_.reset();
      // Each copy once more, as a block can be torn by a write under way.
      if (++failures <= 2 * copies_) continue;
      if (!fault_since_) fault_since_ = Clock::now();
      if (!may_be_gone && Clock::now() - *fault_since_ >= rules_.patience) throw;
      return false;
    }
  }
}

bool ThreadReader::try_read(PlacedWrite& into, Sequence newest, bool is_in_cluster) {
  while (file_ || place_.sequence <= newest) {
    if (!file_) open(is_in_cluster);
    if (header_.is_finished() && place_.block == header_.end_block) {
      bound_ = std::max(bound_, header_.next_scn);
      place_ = {.log_scn = header_.next_scn, .thread = place_.thread, .sequence = place_.sequence + 1};
      file_.reset();
      turn_ = 0;
      continue;
    }
    if (read_write(into)) return true;
    const std::optional<LogHeader> now = file_->header();
    if (!now || !is_ours(now)) {
      file_.reset();
    } else if (now->is_finished()) {
      header_ = *now;
    } else if (copies_ > 1 && same_copy_.due()) {
      file_.reset();
      ++turn_;
    } else {
      return false;
    }
  }
  return false;
}

bool ThreadReader::is_ours(const std::optional<LogHeader>& header) const {
  return header && header->thread == place_.thread && header->sequence == place_.sequence;
}

void ThreadReader::open(bool is_in_cluster) {
  const LogCopies found = finder_.find(static_cast<Thread>(place_.thread), place_.sequence);
  // An archived copy cannot be overwritten while it is read.
  std::vector<std::filesystem::path> paths = found.archived;
  paths.append_range(found.online);
  copies_ = paths.size();
  std::uintmax_t bytes = 0;
  for (std::error_code ignored; const auto& path : paths) bytes += std::filesystem::file_size(path, ignored);
  if (std::exchange(bytes_, bytes) != bytes && fault_since_) fault_since_ = Clock::now();

  std::string unreadable;
  for (std::size_t tried = 0; tried < paths.size(); ++tried) {
    const std::size_t at = (turn_ + tried) % paths.size();
    std::optional<LogHeader> header;
    try {
      file_ = std::make_unique<LogFile>(paths[at], /*is_online=*/at >= found.archived.size());
      header = file_->header();
    } catch (const Error& error) {
      unreadable = error.what();
    }
    if (!header || !is_ours(header)) continue;
    header_ = *header;
    path_ = std::make_shared<const std::filesystem::path>(paths[at]);
    return require_same_history(is_in_cluster);
  }
  throw missing_log(place_, unreadable);
}

void ThreadReader::require_same_history(bool is_in_cluster) {
  const auto refuse = [&](std::string_view why) {
    throw Gap(std::format("{} (thread {}, sequence {}) is not the log that was to come at block {}: {}.",
                          path_->string(), place_.thread, place_.sequence, place_.block, why));
  };
  if (rules_.database_id != 0 && header_.database_id != rules_.database_id)
    refuse("it is of another database");
  if (rules_.resetlogs_id != 0 && header_.resetlogs_id != rules_.resetlogs_id)
    refuse("it is of another incarnation of the database");
  const bool is_at_start = place_.block == kFirstRedoBlock;
  const bool may_leap = is_in_cluster && is_at_start && header_.first_scn > place_.log_scn;
  if (place_.log_scn != 0 && place_.log_scn != header_.first_scn && !may_leap)
    refuse(std::format("it starts at SCN {}, and not at {}", header_.first_scn, place_.log_scn));
  if (header_.is_finished() && place_.block > header_.end_block) refuse("it ends before that");
  if (place_.prior_checksum != 0) {
    const std::string_view prior = file_->block(place_.block - 1, header_.block_bytes);
    if (prior.empty() || header_.dialect.u16(prior, 14) != place_.prior_checksum)
      refuse("it is cut short or has other redo, as after a restore");
  }
  place_.log_scn = header_.first_scn;
  bound_ = std::max(bound_, header_.first_scn);
}

bool ThreadReader::read_write(PlacedWrite& into) {
  std::uint32_t number = place_.block;
  try {
    into.write.reset(header_);
    for (;; ++number) {
      require(!header_.is_finished() || number < header_.end_block,
              "a log write runs past the end of the log");
      const std::string_view block = file_->block(number, header_.block_bytes);
      if (block.empty() || !header_.is_written(block, number)) {
        require(!header_.is_finished(),
                block.empty() ? "the file is cut short" : "it holds none of this log's redo");
        return false;
      }
      if (!into.write.add(block)) continue;
      into.place = place_;
      if (into.path != path_) into.path = path_;
      place_.block = number + 1;
      place_.prior_checksum = header_.dialect.u16(block, 14);
      bound_ = std::max(bound_, into.write.bound());
      return true;
    }
  } catch (const Malformed& fault) {
    throw damaged_log(*path_, header_.thread, place_.sequence, number, fault.what());
  }
}

}  // namespace tc::oracle
