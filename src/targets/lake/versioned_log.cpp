#include "targets/lake/versioned_log.h"

#include <format>
#include <ranges>

#include "io/log.h"
#include "targets/lake/journal.h"

namespace tc::lake {
namespace {

constexpr int kMostTries = 10;

}  // namespace

void VersionedLog::begin(const Stamp& writer) {
  // The first call follows the reading of the table.
  if (std::exchange(is_begun_, true)) {
    refresh();
  } else {
    expected_ = stamp_;
    claim_folder();
  }
  if (stamp_ != expected_ || (stamp_ && stamp_->pipeline == writer.pipeline && stamp_->epoch > writer.epoch))
    throw overtaken(url());
}

void VersionedLog::commit(const TableCommit& commit) {
  const auto is_there = [&](const std::string& name) {
    return files_.contains(name) ||
           std::ranges::any_of(commit.added, [&](const NewFile& added) { return added.file.name == name; });
  };
  for (int tries = 1; !try_commit(commit); ++tries) {
    const std::vector<LakeColumn> known = columns();
    begin(commit.stamp);
    const bool has_its_rows = !has_foreign_changes_ && !is_restored_ &&
                              std::ranges::all_of(commit.removed, is_there) &&
                              std::ranges::all_of(commit.deleted_rows | std::views::keys, is_there);
    const bool is_ours = stamp_ && stamp_->pipeline == commit.stamp.pipeline;
    const bool still_fits = commit.replaces ? is_ours || files_.empty() : has_its_rows;
    if (tries == kMostTries || columns() != known || !obstacle().empty() || !still_fits) throw conflict();
  }
  expected_ = commit.stamp;
}

void VersionedLog::fence(std::int64_t epoch) { commit({.stamp = restamped(epoch), .keeps_rows = true}); }

std::uint64_t VersionedLog::live_rows(const TableCommit& commit) const {
  std::uint64_t rows = 0;
  for (const auto& [name, file] : files_) {
    if (!commit.removes(name))
      rows += file.rows - (commit.deleted_rows.contains(name) ? 0 : deleted_count(name));
  }
  for (const NewFile& added : commit.added) rows += added.file.rows;
  for (const roaring::Roaring& deleted : commit.deleted_rows | std::views::values)
    rows -= deleted.cardinality();
  return rows;
}

void VersionedLog::judge_unseen_commits(std::uint64_t rows) {
  if (live_rows({}) != rows) has_foreign_changes_ = true;
  if (has_foreign_changes_) return;
  log::warning(std::format("Another engine's commits to {} expired before we saw them. The number of rows is "
                           "the same, so they are taken for maintenance.",
                           url()),
               {.fix = "If they may have updated rows, run `twincommit resync` for that table."});
}

Error VersionedLog::conflict() const {
  return {ErrorKind::transient, std::format("Another engine changed {} during our commit.", url()),
          "Nothing: the commit is made anew."};
}

}  // namespace tc::lake
