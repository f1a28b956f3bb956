#pragma once

// What differs between the formats: how a table lists its files, and how it commits.

#include <map>
#include <memory>
#include <optional>
#include <roaring/roaring.hh>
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

  bool operator==(const Stamp&) const = default;
};

/// As `_tc_lsn` has it.
[[nodiscard]] std::string lsn_text(std::int64_t era, Position position);

struct TableCommit {
  const LakeSchema& schema;
  Stamp stamp;
  /// The columns are to be the schema's, whatever they were. No earlier file stays.
  bool replaces = false;
  std::vector<NewFile> added;
  std::vector<std::string> removed;
  /// All deleted rows of each file that has more of them than before. It may be one of `added`.
  std::map<std::string, roaring::Roaring> deleted_rows;
};

/// One table's metadata, as of when it was last read or committed. Use from one thread.
class TableLog {
 public:
  virtual ~TableLog() = default;

  [[nodiscard]] const std::map<std::string, DataFile>& files() const { return files_; }
  [[nodiscard]] const std::optional<Stamp>& stamp() const { return stamp_; }
  /// Whether another writer has changed its rows since our last commit.
  [[nodiscard]] bool has_foreign_changes() const { return has_foreign_changes_; }
  /// Whether it has been taken back to an earlier version since then.
  [[nodiscard]] bool is_restored() const { return is_restored_; }
  /// Whether its rows can no longer be built upon.
  [[nodiscard]] bool is_spoiled(Mode mode) const {
    return is_restored_ || (has_foreign_changes_ && mode == Mode::merge);
  }
  /// Each column's stored name and type text.
  [[nodiscard]] virtual std::map<std::string, std::string> columns() const = 0;
  /// Why it cannot be written, as the end of a sentence. Empty if it can.
  [[nodiscard]] virtual std::string obstacle() const = 0;
  [[nodiscard]] virtual roaring::Roaring deleted_rows(const std::string& file) const = 0;
  [[nodiscard]] virtual std::optional<std::uint64_t> rows_of(const std::string& /*file*/) const {
    return std::nullopt;
  }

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
  std::map<std::string, DataFile> files_;
  std::optional<Stamp> stamp_;
  bool has_foreign_changes_ = false;
  bool is_restored_ = false;
};

/// Reads the table in `folder`, which need not exist. `store` and `options` must outlive the result.
[[nodiscard]] std::unique_ptr<TableLog> open_delta_log(ObjectStore& store, const Options& options,
                                                       std::string folder);
[[nodiscard]] std::unique_ptr<TableLog> open_plain_log(ObjectStore& store, std::string folder);

}  // namespace tc::lake
