// What Delta and Iceberg have in common: versions that are committed optimistically, and that expire.
#pragma once

#include <functional>
#include <set>

#include "targets/lake/table_log.h"

namespace tc::lake {

/// Names of files, from the table's folder.
struct FileUses {
  /// By a version that is retained.
  std::set<std::string> needed;
  /// By one that has expired. They may be needed too.
  std::set<std::string> expired;
};

class VersionedLog : public TableLog {
 public:
  void begin(const Stamp& writer) final;
  /// Tries again on top of other engines' commits, while those leave alone what this one builds on.
  void commit(const TableCommit& commit) final;
  void fence(std::int64_t epoch) final;

  [[nodiscard]] virtual std::uint64_t deleted_count(const std::string& file) const = 0;
  /// Whether a commit may have `deleted_rows`.
  [[nodiscard]] virtual bool takes_deletes() const { return true; }
  /// Whether a rewritten row must keep its id, and the number of the commit that wrote it.
  [[nodiscard]] virtual bool tracks_rows() const { return false; }
  /// Whether a commit that changes no row would do it good. One must follow other engines' before those
  /// expire.
  [[nodiscard]] virtual bool needs_touch() const = 0;
  /// It has had so many commits since the last `expire` that the next should not wait for the schedule.
  [[nodiscard]] virtual bool is_overgrown() const { return false; }

  /// Where we put files, from the table's folder.
  [[nodiscard]] virtual std::vector<std::string> subfolders() const = 0;
  /// Gives up the versions that were replaced before the cutoff. The result does the slow part of that, and
  /// is safe on any thread.
  [[nodiscard]] virtual std::function<FileUses()> expire(std::int64_t cutoff_ms) = 0;

 protected:
  using TableLog::TableLog;

  /// So many commits leave up to a MiB of metadata.
  static constexpr std::int64_t kLongHistory = 500;

  /// Takes in the commits since the last call.
  virtual void refresh() = 0;
  /// Is called once, before any file is written. Throws if another table came first.
  virtual void claim_folder() {}
  /// False, with no effect, if another commit came first.
  [[nodiscard]] virtual bool try_commit(const TableCommit& commit) = 0;
  [[nodiscard]] Error conflict() const;
  /// After `commit`.
  [[nodiscard]] std::uint64_t live_rows(const TableCommit& commit) const;
  /// For other engines' commits that expired before we saw them. `rows` is the number that we left.
  void judge_unseen_commits(std::uint64_t rows);

 private:
  bool is_begun_ = false;
  /// As the caller knows it.
  std::optional<Stamp> expected_;
};

}  // namespace tc::lake
