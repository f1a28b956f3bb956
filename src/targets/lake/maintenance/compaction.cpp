#include "targets/lake/maintenance/compaction.h"

#include <arrow/array.h>
#include <arrow/builder.h>

#include <format>
#include <ranges>

#include "io/log.h"
#include "targets/lake/parquet/files.h"
#include "targets/lake/tiers.h"

namespace tc::lake {
namespace {

constexpr std::size_t kMostSmallFiles = 12;
/// A file is rewritten once one of this many rows is deleted: on schedule, and sooner.
constexpr std::uint64_t kRowsPerDeleteOnSchedule = 20;
constexpr std::uint64_t kRowsPerDelete = 8;
/// Fewer do not slow readers down.
constexpr std::uint64_t kManyDeletes = 10'000;
constexpr std::uint64_t kFilesInAGroup = 8;
/// Of a file: for its entry in the footer, and a page's header.
constexpr std::uint64_t kLeastChunkBytes = 32;

struct Candidate {
  const DataFile* file;
  std::uint64_t deleted;

  [[nodiscard]] std::uint64_t live_bytes() const {
    return deleted == 0 || file->rows == 0 ? file->bytes
                                           : file->bytes / 1000 * (1000 - (1000 * deleted / file->rows));
  }
};

std::vector<Candidate> choose(const VersionedLog& log, std::uint64_t target_bytes, Urgency urgency,
                              const std::set<std::string>& full_files) {
  const std::uint64_t rows_per_delete =
      urgency == Urgency::scheduled ? kRowsPerDeleteOnSchedule : kRowsPerDelete;
  std::vector<Candidate> small;
  std::vector<Candidate> worn;
  std::uint64_t worn_deletes = 0;
  for (const auto& [name, file] : log.files()) {
    const Candidate candidate{.file = &file, .deleted = log.deleted_count(name)};
    const bool is_worn = candidate.deleted > 0 && candidate.deleted * rows_per_delete >= file.rows;
    if (is_worn) worn.push_back(candidate);
    if (is_worn) worn_deletes += candidate.deleted;
    if (candidate.live_bytes() < target_bytes / 2 && !full_files.contains(name)) small.push_back(candidate);
  }

  if (urgency == Urgency::scheduled) {
    if (small.size() == 1 && small.front().deleted == 0 && worn.empty()) return {};
  } else if (small.size() >= kMostSmallFiles) {
    small.resize(smallest_tier(small, &Candidate::live_bytes));
  } else if (urgency == Urgency::slow_to_read && worn_deletes >= kManyDeletes) {
    small.clear();
  } else {
    return {};
  }
  for (const Candidate& candidate : worn) {
    if (!std::ranges::contains(small, candidate.file, &Candidate::file)) small.push_back(candidate);
  }
  return small;
}

/// The column's values, and `first`, `first + step` and so on where it has none.
ArrayPtr inherited(const ArrayPtr& stored, std::int64_t first, std::int64_t step) {
  arrow::Int64Builder builder(pool());
  ok(builder.Reserve(stored->length()));
  for (const auto value : static_cast<const arrow::Int64Array&>(*stored))
    builder.UnsafeAppend(value.value_or(first + (step * builder.length())));
  return ok(builder.Finish());
}

LakeColumn lineage_column(const char* name, std::int32_t id) {
  return {.name = name, .stored_name = name, .id = id, .kind = Kind::int64, .goes_by_id = true};
}

}  // namespace

std::vector<std::vector<std::string>> plan_compaction(const VersionedLog& log, std::uint64_t target_bytes,
                                                      Urgency urgency,
                                                      const std::set<std::string>& full_files) {
  std::vector<Candidate> chosen = choose(log, target_bytes, urgency, full_files);
  if (chosen.empty()) return {};
  for (const LakeColumn& column : log.columns()) {
    if (!column.is_foreign) continue;
    if (urgency != Urgency::scheduled) return {};
    throw Error(ErrorKind::needs_operator,
                std::format("Another engine added the column {}, which we cannot rewrite.", column.name),
                "Drop that column from the lake's table.");
  }
  // Rows of one time stay together, for readers to skip.
  std::ranges::sort(chosen, {}, [](const Candidate& candidate) { return candidate.file->added_at; });
  std::vector<std::vector<std::string>> groups;
  std::uint64_t bytes = 0;
  for (const Candidate& candidate : chosen) {
    if (groups.empty() || bytes >= kFilesInAGroup * target_bytes) {
      groups.emplace_back();
      bytes = 0;
    }
    groups.back().push_back(candidate.file->name);
    bytes += candidate.live_bytes();
  }
  return groups;
}

Compaction::Compaction(ObjectStore& store, VersionedLog& log, const std::vector<std::string>& files,
                       std::int64_t epoch)
    : store_(store),
      log_(log),
      folder_(log.folder()),
      epoch_(epoch),
      tracks_rows_(log.tracks_rows()),
      columns_(log.columns()) {
  if (tracks_rows_) {
    for (LakeColumn column : {lineage_column("_row_id", 2'147'483'540),
                              lineage_column("_last_updated_sequence_number", 2'147'483'539)}) {
      // They go by their ids, and a source's column can have their name.
      while (std::ranges::contains(columns_, column.name, &LakeColumn::name))
        column.stored_name = column.name += '_';
      columns_.push_back(std::move(column));
    }
  }
  for (const std::string& name : files) {
    if (log.files().contains(name))
      inputs_.push_back({.file = log.files().at(name), .deleted = log.deleted_rows(name)});
  }
}

Compaction::~Compaction() {
  try {
    for (const NewFile& output : outputs_) store_.remove(folder_ + output.file.name);
  } catch (const std::exception&) {
    log::info(std::format("Files of an unfinished compaction stay in {} for now.", store_.url(folder_)));
  }
}

std::set<std::string> Compaction::find_full_files() const {
  std::set<std::string> names;
  for (const DataFile& file : inputs_ | std::views::transform(&Input::file)) {
    if (file.bytes >= kMostChunks * kLeastChunkBytes &&
        ParquetReader(store_, folder_, file).chunks() >= kMostChunks)
      names.insert(file.name);
  }
  return names;
}

void Compaction::write(std::uint64_t target_bytes, const std::stop_token& stop) {
  FileSeries output(
      store_, folder_, columns_, target_bytes, [&] { return log_.new_file_name({.epoch = epoch_}); },
      outputs_);
  std::uint64_t written = 0;
  for (Input& input : inputs_) {
    ParquetReader reader(store_, folder_, input.file);
    input.file.rows = reader.rows();
    input.rows_before = written;
    reader.scan(columns_, [&](std::uint64_t first_row, std::int64_t rows, std::vector<ArrayPtr> arrays) {
      if (stop.stop_requested()) throw Stopped();
      if (tracks_rows_ && input.file.first_row_id) {
        ArrayPtr& ids = arrays[arrays.size() - 2];
        ids = inherited(ids, *input.file.first_row_id + static_cast<std::int64_t>(first_row), 1);
        arrays.back() = inherited(arrays.back(), input.file.added_at, 0);
      }
      arrays = without_rows(input.deleted, arrays, first_row, rows);
      written += static_cast<std::uint64_t>(arrays.front()->length());
      output.write(std::move(arrays));
    });
  }
  output.close();
}

std::map<std::string, roaring::Roaring> Compaction::newly_deleted_rows() const {
  std::map<std::string, roaring::Roaring> deleted;
  auto output = outputs_.begin();
  std::uint64_t output_start = 0;
  for (const Input& input : inputs_) {
    // Whether the rows of a file that is gone were deleted or moved, these are no longer they.
    roaring::Roaring rows;
    if (log_.files().contains(input.file.name)) {
      rows = log_.deleted_rows(input.file.name);
    } else {
      rows.addRange(0, input.file.rows);
    }
    rows -= input.deleted;
    for (const std::uint32_t row : rows) {
      const std::uint64_t place = input.rows_before + row - input.deleted.rank(row);
      while (place >= output_start + output->file.rows) output_start += (output++)->file.rows;
      deleted[output->file.name].add(static_cast<std::uint32_t>(place - output_start));
    }
  }
  return deleted;
}

void Compaction::commit() {
  TableCommit commit{.stamp = log_.restamped(epoch_), .keeps_rows = true, .file_columns = columns_};
  for (const Input& input : inputs_) {
    if (log_.files().contains(input.file.name)) commit.removed.insert(input.file.name);
  }
  if (commit.removed.empty()) return;
  commit.deleted_rows = newly_deleted_rows();
  std::vector<NewFile> unused;
  for (const NewFile& output : outputs_) {
    const auto found = commit.deleted_rows.find(output.file.name);
    const bool is_dead =
        found != commit.deleted_rows.end() && found->second.cardinality() == output.file.rows;
    if (is_dead) commit.deleted_rows.erase(found);
    (is_dead ? unused : commit.added).push_back(output);
  }
  if (!commit.deleted_rows.empty() && !log_.takes_deletes()) return;
  outputs_ = std::move(unused);
  log_.commit(commit);
}

}  // namespace tc::lake
