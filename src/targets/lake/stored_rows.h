#pragma once

#include <filesystem>
#include <roaring/roaring.hh>
#include <vector>

#include "model/bounds.h"
#include "targets/lake/parquet/files.h"
#include "targets/lake/table_log.h"

namespace tc::lake {

struct StoredFile {
  DataFile file;
  /// The rows that do not count.
  roaring::Roaring absent;
};

[[nodiscard]] std::vector<StoredFile> stored_files(const TableLog& log);

/// The source's rows as a table's files have them. Those of a log are the ones that it replays to.
class StoredRows {
 public:
  /// `store` and `schema` must outlive this. With `within`, other rows do not count.
  StoredRows(ObjectStore& store, std::string folder, const LakeSchema& schema, std::vector<StoredFile> files,
             const std::filesystem::path& spill_dir, const BoundsTest* within = nullptr);

  [[nodiscard]] std::size_t parts() const { return files_.size(); }
  /// Its `_tc_seq`. Zero if there is none.
  [[nodiscard]] std::int64_t last_truncate() const { return last_truncate_; }
  /// Other columns than those of `columns` are null. Safe on any thread.
  void read(std::size_t part, std::vector<std::size_t> columns, const RowSink& sink) const;

 private:
  using Arrays = std::vector<ArrayPtr>;

  /// Calls `visit(row in the arrays, row in the file)` for each that counts, after `begin(arrays)` gave it.
  template <class Begin>
  void scan(const StoredFile& file, std::span<const std::size_t> columns, Begin begin) const;
  [[nodiscard]] std::int64_t find_last_truncate() const;
  void keep_within(const BoundsTest& bounds);
  void keep_latest(std::int64_t after_seq, const std::filesystem::path& spill_dir);

  ObjectStore& store_;
  std::string folder_;
  const LakeSchema& schema_;
  std::vector<StoredFile> files_;
  std::int64_t last_truncate_;
};

}  // namespace tc::lake
