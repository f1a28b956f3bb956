#include "sources/sqlserver/files/chain.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <format>
#include <ranges>

namespace tc::mssql {
namespace {

const std::string& time_of(const Backup& backup) { return backup.facts.time; }

std::string missing_stripes(const Backup& backup) {
  std::vector<unsigned> missing;
  for (unsigned number = 1; number <= backup.facts.stripes; ++number) {
    if (!backup.stripes.contains(number)) missing.push_back(number);
  }
  return std::format("The {} backup from {} to {}, of which {} is a part, lacks stripe {} of {}.",
                     backup.facts.type == BackupFacts::kFull ? "full" : "log", backup.facts.first.text(),
                     backup.facts.end.text(), backup.name(), absl::StrJoin(missing, ", "),
                     backup.facts.stripes);
}

/// Under bulk-logged recovery, a log backup has the pages that the log does not tell of.
bool has_pages(const Backup& backup) {
  return std::ranges::any_of(backup.stripes, [](const auto& stripe) { return !stripe.second.pages.empty(); });
}

}  // namespace

Chain::Chain(const std::vector<Backup>& backups, const std::optional<Lineage>& wanted) {
  if (wanted) lineage_ = *wanted;
  if (backups.empty()) return;
  const Backup& newest = *std::ranges::max_element(backups, {}, time_of);
  if (!wanted) lineage_ = {.family = newest.facts.family, .fork = newest.facts.fork};
  for (const Backup& backup : backups) {
    const BackupFacts& facts = backup.facts;
    if (facts.family != lineage_.family) {
      if (wanted)
        throw OtherSource(
            std::format("{} is a backup of another database than this pipeline's.", backup.name()));
      throw Error(ErrorKind::needs_operator,
                  std::format("{} and {} are backups of different databases.", backup.name(), newest.name()),
                  "Narrow source.files to the backups of one.");
    }
    if (facts.fork == lineage_.fork && facts.type != BackupFacts::kLog) last_pages_ = &backup;
    if (facts.fork != lineage_.fork) {
      if (facts.time == newest.facts.time) successor_ = &backup;
    } else if (facts.type != BackupFacts::kFull && facts.type != BackupFacts::kLog) {
      continue;
    } else if (!backup.is_whole()) {
      partial_.push_back(&backup);
    } else {
      (facts.type == BackupFacts::kFull ? fulls_ : logs_).push_back(&backup);
    }
  }
}

std::vector<const Backup*> Chain::from(Lsn from, const Backup* full) const {
  std::vector<const Backup*> run;
  const auto take = [&](const Backup* backup) {
    if (backup == nullptr || backup->facts.first > from || backup->facts.end <= from) return;
    run.push_back(backup);
    from = backup->facts.end;
  };
  take(full);
  for (const Backup* log : logs_) {
    if (!has_pages(*log)) take(log);
    take(full);
  }
  return run;
}

std::int64_t Chain::bytes_from(Lsn first) const {
  std::uint64_t bytes = 0;
  for (const Backup* backup : from(first)) {
    for (const Stripe& stripe : backup->stripes | std::views::values) {
      for (const Extent& extent : stripe.log) bytes += extent.end - extent.start;
    }
  }
  return static_cast<std::int64_t>(bytes);
}

Lsn Chain::reach_before(Lsn lsn) const {
  for (const Backup* log : logs_ | std::views::reverse) {
    if (log->facts.first < lsn && log->facts.end >= lsn && !has_pages(*log)) lsn = log->facts.first;
  }
  return lsn;
}

std::string Chain::fix_of_gap(std::string_view first_choice, Lsn end) const {
  const bool has_later_full = !fulls_.empty() && fulls_.back()->facts.first >= end;
  const std::string_view anew =
      has_later_full ? "run `twincommit resync --all`, which copies from the later full backup."
                     : "add a new full backup, and then run `twincommit resync --all`.";
  return std::format(
      "{}{}", first_choice.empty() ? "To go on, " : std::string(first_choice) + " Failing that, ", anew);
}

std::optional<Gap> Chain::hole_at(Lsn end) const {
  const auto is_later = [&](const Backup* backup) {
    return backup->facts.type == BackupFacts::kLog && backup->facts.end > end;
  };
  const auto partial = std::ranges::find_if(partial_, is_later);
  const auto whole = std::ranges::find_if(logs_, is_later);
  if (partial != partial_.end() && (*partial)->facts.first <= end)
    return Gap(missing_stripes(**partial), fix_of_gap("Add it to the files.", end));
  if (whole != logs_.end() && (*whole)->facts.first <= end) {
    return Gap(std::format("{} holds changes that were minimally logged, under bulk-logged recovery.",
                           (*whole)->name()),
               fix_of_gap({}, (*whole)->facts.end));
  }
  const Backup* next = whole != logs_.end() ? *whole : nullptr;
  if (partial != partial_.end() && (next == nullptr || (*partial)->facts.first < next->facts.first))
    next = *partial;
  if (next != nullptr) {
    return Gap(
        std::format("The chain of log backups is broken: none holds the log from {} to {}, where {} starts.",
                    end.text(), next->facts.first.text(), next->name()),
        fix_of_gap("Add the missing backups to the files.", next->facts.first));
  }
  if (successor_ != nullptr) {
    return Gap(std::format("The database was restored: {} is of another history than the log up to {}.",
                           successor_->name(), end.text()),
               "See that the files have a full backup from after the restore, and then run `twincommit "
               "resync --all`.");
  }
  if (last_pages_ == nullptr || last_pages_->facts.first < end || !last_pages_->is_of_simple_recovery())
    return std::nullopt;
  return Gap(std::format("{} was taken under simple recovery, so no backup holds the log from {} to {}.",
                         last_pages_->name(), end.text(), last_pages_->facts.first.text()),
             fix_of_gap({}, last_pages_->facts.first) +
                 " To follow the log, give the database full recovery and log backups.");
}

std::optional<Finding> Chain::later_backup(Lsn end) const {
  if (last_pages_ == nullptr || last_pages_->facts.first < end) return std::nullopt;
  return Finding{
      .cause = std::format("{} is later than the last log backup, so the copy lacks what happened after {}.",
                           last_pages_->name(), end.text()),
      .fix =
          "Nothing, if a log backup is about to follow. Else see that they are taken, and that source.files "
          "matches them.",
      .is_warning = true};
}

bool Chain::has_full_before(Lsn end) const {
  const Lsn reach = reach_before(end);
  return std::ranges::any_of(
      fulls_, [&](const Backup* full) { return full->facts.end >= reach && full->facts.end <= end; });
}

const Backup* Chain::partial_full() const {
  const auto found = std::ranges::find(partial_, BackupFacts::kFull,
                                       [](const Backup* backup) { return backup->facts.type; });
  return found != partial_.end() ? *found : nullptr;
}

std::string Chain::why_no_full() const {
  return has_partial_full() ? missing_stripes(*partial_full()) : "source.files holds no full backup.";
}

}  // namespace tc::mssql
