#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/change.h"
#include "model/rescued.h"
#include "targets/lake/parquet/column_encoder.h"

namespace tc::lake {

/// What append mode adds to a row. `lsn` points at text that outlives it.
struct LogEntry {
  std::string_view op;
  std::string_view lsn;
  std::int64_t seq = 0;
  /// Null for the rows of a copy.
  const Commit* commit = nullptr;
  /// A copy follows it.
  bool is_history = false;
};

/// A row that the lake has, from which unchanged cells are taken. The batch has an array for each column of
/// the lake's schema, which is null where it was not read.
struct StoredRow {
  const std::vector<ArrayPtr>* columns = nullptr;
  std::int64_t row = 0;
};

/// Entries of `_tc_rescued` that are not named after a column.
constexpr std::string_view kFormerPrefix = "_tc_former.";
constexpr std::string_view kUnknownEntry = "_tc_unknown";

/// For a log's value that nothing tells. It is null, and is named in the entry `_tc_unknown` of
/// `_tc_rescued`.
[[nodiscard]] Cell unknown_cell();
/// Whether a null in a log's earlier row is the value of an unchanged cell, and not a sign that the row did
/// not have that column. PostgreSQL leaves no null out, and history can lie before a change of the columns.
[[nodiscard]] bool is_earlier_null_known(const Schema& schema, const LogEntry& entry);

/// Gathers rows, and turns them into arrays: one for each column of the lake's schema. The last, for
/// `_tc_rescued`, is null unless a row needed it.
class RowEncoder {
 public:
  /// `schema` must outlive the encoder. With `identity_only`, the other arrays are null.
  RowEncoder(const LakeSchema& schema, bool identity_only);

  /// What the arguments point at must live until `finish`. In a log, an unchanged cell that `stored` has no
  /// value for is unknown.
  void add(std::span<const Cell> cells, const LogEntry& entry = {}, StoredRow stored = {});
  [[nodiscard]] std::size_t rows() const { return stored_.size(); }
  /// Of rows: enough to work on efficiently.
  [[nodiscard]] std::size_t block_bytes() const;
  [[nodiscard]] bool is_full() const { return bytes_ >= block_bytes(); }
  /// Adds the number of values that were rescued to `rescued_count`.
  [[nodiscard]] std::vector<ArrayPtr> finish(std::uint64_t& rescued_count);

 private:
  /// By row, then by column name.
  using Rescued = std::map<std::size_t, std::map<std::string, std::string>>;

  ArrayPtr encode(std::size_t column, ColumnEncoder& encoder, std::uint64_t& rescued_count);
  /// False if the lake does not have the value of an unchanged cell.
  bool append_stored(std::size_t column, std::size_t row, ColumnEncoder& encoder);
  void add_former(std::span<const Cell> logged, bool is_history);
  void encode_former(std::vector<ArrayPtr>& arrays);
  void encode_log(std::vector<ArrayPtr>& arrays) const;

  const LakeSchema& schema_;
  bool identity_only_;
  std::vector<std::pair<std::size_t, ColumnEncoder>> encoders_;
  /// Row after row.
  std::vector<Cell> cells_;
  std::vector<LogEntry> entries_;
  std::vector<StoredRow> stored_;
  Rescued rescued_;
  /// Packed cells for the values of former columns, by column and row.
  std::map<std::size_t, std::map<std::size_t, std::string>> former_;
  std::size_t bytes_ = 0;
};

/// `rescued` is the array of `_tc_rescued`, or null. It must outlive the entries.
void read_rescued(const ArrayPtr& rescued, std::int64_t row, RescuedEntries& entries);
/// The exact text of a rescued value of a row, if it has one for that column.
[[nodiscard]] std::optional<std::string> rescued_text(const ArrayPtr& rescued, std::int64_t row,
                                                      const std::string& column);

}  // namespace tc::lake
