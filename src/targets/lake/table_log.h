#pragma once

// What differs between the formats: how a table lists its files, and how it commits.

#include <map>
#include <memory>
#include <optional>
#include <roaring/roaring.hh>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "io/object_store.h"
#include "model/position.h"
#include "targets/lake/parquet/columns.h"
#include "targets/lake/parquet/data_file.h"

namespace tc::lake {

/// A table's own checkpoint, which each of our commits carries.
struct Stamp {
  /// Random, and new when a pipeline is made again under an old name.
  std::int64_t pipeline = 0;
  /// Rises with each owner.
  std::int64_t epoch = 0;
  /// Rises each time the source starts anew. Positions compare only within one era.
  std::int64_t era = 0;
  Position position;
  /// The next `_tc_seq`.
  std::int64_t next_seq = 1;
  /// Another writer may have deleted rows of a log below this `_tc_seq`.
  std::int64_t whole_from_seq = 0;
  /// Rises with each copy and schema change, which need not move the position.
  std::int64_t generation = 0;

  bool operator==(const Stamp&) const = default;
};

/// As `_tc_lsn` has it.
[[nodiscard]] std::string lsn_text(std::int64_t era, Position position);

struct TableCommit {
  Stamp stamp;
  /// The table is to have these, beside its others.
  std::span<const LakeColumn> columns;
  /// No earlier file or other column stays.
  bool replaces = false;
  /// It only moves rows, or only stamps the table.
  bool keeps_rows = false;
  /// Each added file has the first of these, or all.
  std::span<const LakeColumn> file_columns;
  std::vector<NewFile> added;
  std::set<std::string> removed;
  /// All deleted rows of each file that has more of them than before. It may be one of `added`.
  std::map<std::string, roaring::Roaring> deleted_rows;

  /// For a file that the table has.
  [[nodiscard]] bool removes(const std::string& file) const { return replaces || removed.contains(file); }
};

/// One table's metadata, as of when it was last read or committed. Use from one thread.
class TableLog {
 public:
  virtual ~TableLog() = default;

  /// Ends in `/`.
  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::string url() const { return store_.url(folder_); }
  [[nodiscard]] const std::map<std::string, DataFile>& files() const { return files_; }
  [[nodiscard]] const std::optional<Stamp>& stamp() const { return stamp_; }
  /// The pipelines whose stamps it has, under whatever names.
  [[nodiscard]] virtual std::vector<std::int64_t> pipelines() const {
    return stamp_ ? std::vector{stamp_->pipeline} : std::vector<std::int64_t>();
  }
  /// The stamp for a commit of that owner's that applies no change.
  [[nodiscard]] Stamp restamped(std::int64_t epoch) const;
  /// Whether it has been taken back to an earlier version since our last commit.
  [[nodiscard]] bool is_restored() const { return is_restored_; }
  /// Whether its rows can no longer be built upon.
  [[nodiscard]] bool is_spoiled(Mode mode) const {
    return is_restored_ || has_lost_columns_ || (has_foreign_changes_ && mode == Mode::merge);
  }
  [[nodiscard]] virtual std::vector<LakeColumn> columns() const = 0;
  /// Files that readers take for part of it, though we did not write them.
  [[nodiscard]] virtual std::vector<std::string> strays() const { return {}; }
  /// Gives columns the ids and stored names that they are to have in this table.
  virtual void bind(std::span<LakeColumn> /*columns*/) const {}
  /// Why it cannot be written, as the end of a sentence. Empty if it can.
  [[nodiscard]] virtual std::string obstacle() const = 0;
  [[nodiscard]] virtual roaring::Roaring deleted_rows(const std::string& file) const = 0;
  /// Whether its history may make the next commit take many MiB of memory, however few rows that has.
  [[nodiscard]] virtual bool next_commit_is_large() const { return false; }

  /// Before the files of a commit are written: takes in what others have committed, and clears away what an
  /// unfinished commit left. Throws if another instance of ours has committed.
  virtual void begin(const Stamp& writer) = 0;
  /// For a file of the commit that was begun. Safe on any thread.
  [[nodiscard]] virtual std::string new_file_name(const Stamp& to) const = 0;
  /// Atomic. After an error the table must be opened anew, to see whether it took effect.
  virtual void commit(const TableCommit& commit) = 0;
  /// Stamps it with a new epoch, so that an earlier owner can commit nothing more.
  virtual void fence(std::int64_t epoch) = 0;

 protected:
  TableLog(ObjectStore& store, std::string folder) : store_(store), folder_(std::move(folder)) {}

  ObjectStore& store_;
  std::string folder_;
  std::map<std::string, DataFile> files_;
  std::optional<Stamp> stamp_;
  /// Another writer has changed its rows since our last commit.
  bool has_foreign_changes_ = false;
  bool is_restored_ = false;
  /// Another writer has dropped, renamed or retyped one of ours.
  bool has_lost_columns_ = false;
};

class Catalog;

// Each reads a table, which need not exist. What is passed by reference must outlive the result.
[[nodiscard]] std::unique_ptr<TableLog> open_delta_log(ObjectStore& store, const Options& options,
                                                       std::string folder);
[[nodiscard]] std::unique_ptr<TableLog> open_iceberg_log(ObjectStore& store, const Options& options,
                                                         Catalog& catalog, const TableName& table);
[[nodiscard]] std::unique_ptr<TableLog> open_plain_log(ObjectStore& store, std::string folder);

}  // namespace tc::lake
