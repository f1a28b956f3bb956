#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <unordered_map>

#include "io/spool.h"
#include "model/bounds.h"
#include "targets/lake/index/key_index.h"
#include "targets/lake/parquet/files.h"
#include "targets/lake/site.h"
#include "targets/lake/table_log.h"

namespace tc::lake {

/// What the tables of one owner share. All of it outlives them.
struct LakeContext {
  const Options& options;
  ObjectStore& store;
  const Site& site;
  const CacheFolder& cache;
  SpoolBudget& budget;
  std::atomic<std::uint64_t>& rescued_values;
  const std::stop_token& stop;
};

struct RowPlace {
  /// Zero for none.
  FileId file = 0;
  std::uint32_t row = 0;

  auto operator<=>(const RowPlace&) const = default;
};

class Draft;

/// Writes rows to a draft's new files, one file at a time. Several can work side by side.
class Appender {
 public:
  explicit Appender(Draft& draft) : draft_(draft) {}

  /// Takes an array for each column of the lake's schema.
  void write(std::vector<ArrayPtr> arrays);
  /// Makes the rows so far known to the index.
  void flush_index();
  /// Ends the file, so that it can be read.
  void close();
  /// Does both. It then holds nothing, and can be written to again.
  void finish();
  [[nodiscard]] bool is_writing(FileId file) const { return file_ && id_ == file; }

 private:
  Draft& draft_;
  std::unique_ptr<ParquetWriter> file_;
  FileId id_ = 0;
  std::vector<IndexEntry> entries_;
};

/// One table's next commit in the making: its new files and its deleted rows. Readers of a Delta or Iceberg
/// table see none of it before `commit`. Use from one thread, apart from its appenders.
class Draft {
 public:
  /// `log` must outlive the draft. `stamp` has the position that file names get.
  Draft(LakeContext context, TableLog& log, SchemaPtr schema, Stamp stamp, bool replaces);

  /// Removes its files, unless its commit may have taken effect.
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  [[nodiscard]] const LakeSchema& schema() const { return schema_; }
  [[nodiscard]] Appender& appender() { return appender_; }
  [[nodiscard]] SpoolBudget& budget() const { return context_.budget; }
  [[nodiscard]] std::int64_t era() const { return stamp_.era; }
  /// The next value for `_tc_seq`. Safe on any thread.
  [[nodiscard]] std::int64_t take_seq() { return next_seq_++; }
  void count_rescued(std::uint64_t values) const { context_.rescued_values += values; }

  /// `before_reading` is called before each reading of a data file, which can take much memory.
  void set_before_reading(std::function<void()> before_reading) {
    before_reading_ = std::move(before_reading);
  }

  /// For a copy or a schema change.
  void begin_generation() { ++stamp_.generation; }
  /// Removes every row.
  void clear();
  /// For each key, the place of a live row with it: in append mode, of the latest. With `counts`, that many
  /// rows of each are deleted. Throws if a row is missing, unless it `may_lack` it: its place is then in no
  /// file.
  std::vector<RowPlace> find(const std::vector<KeyHash>& keys, std::span<const std::int64_t> counts,
                             bool may_lack = false);
  /// Passes on the identity of each row that is within the bounds now. `sink` may change the draft. Throws if
  /// some may have been deleted from a log, unless it `may_lack` them.
  void read_within(const Bounds& bounds, bool may_lack, const RowSink& sink);
  /// Whether another writer has deleted a row of the log that came after this `_tc_seq`.
  [[nodiscard]] bool has_gap_after(std::int64_t seq);
  /// As ParquetReader::scan.
  void scan(FileId file, std::span<const std::size_t> columns, std::span<const std::uint32_t> rows,
            const ParquetReader::OnArrays& on_arrays);
  /// Whether `scan` has been called.
  [[nodiscard]] bool has_read_values() const { return has_read_values_; }
  /// Does now the upkeep of the index that `commit` would.
  void tidy_index();
  void commit(Position position);

 private:
  friend class Appender;

  void prepare_index();
  void index_file(const DataFile& file);
  void add_entries(const std::vector<ArrayPtr>& arrays, FileId file, std::uint64_t first_row,
                   std::vector<IndexEntry>& entries);
  [[nodiscard]] roaring::Roaring& deleted_rows(FileId file);
  /// As ParquetReader::scan. A damaged file is a TableError.
  void read(const DataFile& file, std::span<const std::size_t> columns, std::span<const std::uint32_t> rows,
            const ParquetReader::OnArrays& on_arrays);
  [[nodiscard]] TableError damaged(const Error& error) const;
  [[nodiscard]] TableError lacking_rows() const;
  /// Lowers `whole_from_seq` to just above the last row that is really gone.
  void find_last_gap();
  /// The columns that a new file gets.
  [[nodiscard]] std::span<const LakeColumn> file_columns() const;
  void rewrite(FileId file);
  void drop_file(const std::string& name);

  LakeContext context_;
  TableLog& log_;
  LakeSchema schema_;
  std::string folder_;
  Stamp stamp_;
  bool replaces_;
  std::atomic<std::int64_t> next_seq_;

  KeyIndex index_;
  /// A table in append mode is indexed only once an update needs an earlier row.
  bool indexes_;
  bool is_index_whole_ = false;
  bool has_read_values_ = false;
  std::atomic<bool> has_rescued_;
  std::function<void()> before_reading_ = [] {};

  std::mutex mutex_;
  /// The files that the table will have, but for those that are being written.
  std::map<std::string, DataFile> live_;
  std::map<std::string, NewFile> added_;
  std::unordered_map<FileId, roaring::Roaring> deleted_;
  std::set<FileId> with_new_deletes_;
  Appender appender_{*this};
};

}  // namespace tc::lake
