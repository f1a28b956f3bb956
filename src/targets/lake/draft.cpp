#include "targets/lake/draft.h"

#include <arrow/array.h>

#include <format>
#include <ranges>
#include <roaring/roaring64map.hh>

#include "connector/target.h"
#include "io/crash_point.h"
#include "io/log.h"
#include "targets/lake/stored_rows.h"

namespace tc::lake {
namespace {

/// Sorting takes as much again.
constexpr std::size_t kMostPendingEntries = 16 * kMiB / sizeof(IndexEntry);

/// Differs if a row would have another hash.
std::string identity_text(const LakeSchema& schema) {
  std::string text;
  for (const std::size_t at : schema.identity())
    text += std::format("{} {}\n", schema.columns()[at].name, schema.columns()[at].type_text());
  return text;
}

}  // namespace

void Appender::write(std::vector<ArrayPtr> arrays) {
  if (arrays.front()->length() == 0) return;
  if (arrays.back()) draft_.has_rescued_ = true;
  if (file_ && ((arrays.back() && file_->width() < arrays.size()) || !file_->suits(arrays))) close();
  if (!file_) {
    file_ = std::make_unique<ParquetWriter>(draft_.context_.store, draft_.folder_,
                                            draft_.log_.new_file_name(draft_.stamp_), draft_.file_columns(),
                                            draft_.context_.options.target_file_bytes);
    id_ = draft_.indexes_ ? draft_.index_.id_for(file_->name()) : 0;
  }
  if (id_ != 0) draft_.add_entries(arrays, id_, file_->rows(), entries_);
  // A new table has a thread for each part of its copy.
  file_->write(std::move(arrays), /*in_background=*/!draft_.replaces_);
  if (file_->is_full()) close();
}

void Appender::flush_index() { draft_.index_.add(entries_); }

void Appender::close() {
  if (!file_) return;
  NewFile file = std::exchange(file_, nullptr)->finish();
  crash_point(Step::lake_file_uploaded);
  const std::scoped_lock lock(draft_.mutex_);
  draft_.live_[file.file.name] = file.file;
  const std::string name = file.file.name;
  draft_.added_[name] = std::move(file);
}

void Appender::finish() {
  close();
  flush_index();
}

Draft::Draft(LakeContext context, TableLog& log, SchemaPtr schema, Stamp stamp, bool replaces)
    : context_(context),
      log_(log),
      schema_(std::move(schema), context.options, replaces ? std::vector<LakeColumn>() : log.columns()),
      folder_(log.folder()),
      stamp_(stamp),
      replaces_(replaces),
      next_seq_(std::max<std::int64_t>(log.stamp().value_or(Stamp()).next_seq, 1)),
      index_(context.cache.of_table(folder_),
             std::format("{}{} {}", identity_text(schema_), context.options.layout(), stamp.era),
             log.stamp().value_or(Stamp()).position),
      indexes_(!schema_.is_log() || !index_.is_empty()),
      has_rescued_(!replaces && std::ranges::contains(log.columns(), kRescuedColumn, &LakeColumn::name)) {
  log.bind(schema_.columns_to_bind());
  const Stamp last = log.restamped(stamp.epoch);
  stamp_.whole_from_seq = last.whole_from_seq;
  stamp_.generation = last.generation;
  if (!replaces) live_ = log.files();
  index_.keep_only([&](const std::string& name) { return live_.contains(name); });
}

Draft::~Draft() {
  try {
    for (const std::string& name : added_ | std::views::keys) context_.store.remove(folder_ + name);
  } catch (const std::exception&) {
    log::info(std::format("Files of an unfinished commit stay in {}.", log_.url()));
  }
}

std::span<const LakeColumn> Draft::file_columns() const {
  return std::span(schema_.columns()).first(schema_.rescued() + (has_rescued_ ? 1 : 0));
}

void Draft::clear() {
  appender_.finish();
  while (!live_.empty()) drop_file(std::string(live_.begin()->first));
  index_.keep_only([](const std::string& /*name*/) { return false; });
  deleted_.clear();
  with_new_deletes_.clear();
}

void Draft::drop_file(const std::string& name) {
  if (added_.erase(name) > 0) context_.store.remove(folder_ + name);
  live_.erase(name);
}

void Draft::prepare_index() {
  if (!std::exchange(indexes_, true)) appender_.close();
  appender_.flush_index();
  if (!std::exchange(is_index_whole_, true)) {
    for (const DataFile& file : live_ | std::views::values) {
      if (!index_.covers(file.name)) index_file(file);
    }
  }
  tidy_index();
}

void Draft::index_file(const DataFile& file) {
  std::vector<std::size_t> columns = schema_.identity();
  columns.push_back(schema_.rescued());
  if (schema_.is_log()) columns.push_back(schema_.meta(Meta::seq));
  const FileId id = index_.id_for(file.name);
  std::vector<IndexEntry> entries;
  read(file, columns, {}, [&](std::uint64_t first_row, std::int64_t /*rows*/, const auto& arrays) {
    add_entries(arrays, id, first_row, entries);
  });
  index_.add(entries);
}

void Draft::add_entries(const std::vector<ArrayPtr>& arrays, FileId file, std::uint64_t first_row,
                        std::vector<IndexEntry>& entries) {
  const auto* versions =
      schema_.is_log() ? arrays[schema_.meta(Meta::seq)]->data()->GetValues<std::int64_t>(1) : nullptr;
  const std::vector<KeyHash> hashes = hash_keys(schema_, arrays);
  if (entries.size() + hashes.size() > kMostPendingEntries) index_.add(entries);
  // Growing step by step would touch twice the memory.
  if (entries.size() > kMostPendingEntries / 32) entries.reserve(kMostPendingEntries);
  for (std::size_t row = 0; row < hashes.size(); ++row) {
    entries.push_back({.hash = hashes[row],
                       .file = file,
                       .row = static_cast<std::uint32_t>(first_row + row),
                       .version = versions != nullptr ? versions[row] : 0});
  }
}

void Draft::tidy_index() {
  index_.tidy([&](const IndexEntry& entry) {
    const auto found = deleted_.find(entry.file);
    return found != deleted_.end() && found->second.contains(entry.row);
  });
}

roaring::Roaring& Draft::deleted_rows(FileId file) {
  const auto [found, is_new] = deleted_.try_emplace(file);
  if (is_new && log_.files().contains(*index_.name_of(file)))
    found->second = log_.deleted_rows(*index_.name_of(file));
  return found->second;
}

std::vector<RowPlace> Draft::find(const std::vector<KeyHash>& keys, std::span<const std::int64_t> counts,
                                  bool may_lack) {
  if (keys.empty()) return {};
  prepare_index();
  // A probe's row is its place in `keys`. Its version counts the rows still to delete, or is the latest
  // found.
  std::vector<IndexEntry> probes;
  probes.reserve(keys.size());
  for (const KeyHash hash : keys) {
    probes.push_back({.hash = hash,
                      .row = static_cast<std::uint32_t>(probes.size()),
                      .version = counts.empty() ? -1 : counts[probes.size()]});
  }
  sort_entries(probes);

  std::vector<RowPlace> places(keys.size());
  index_.search(probes, [&](std::size_t at, const IndexEntry& entry) {
    IndexEntry& probe = probes[at];
    if (!counts.empty() && probe.version == 0) return false;
    if (!counts.empty()) {
      if (!deleted_rows(entry.file).addChecked(entry.row)) return true;
      with_new_deletes_.insert(entry.file);
      --probe.version;
    } else {
      const bool is_deleted = !schema_.is_log() && deleted_rows(entry.file).contains(entry.row);
      if (is_deleted || entry.version <= probe.version) return true;
      probe.version = entry.version;
    }
    places[probe.row] = {.file = entry.file, .row = entry.row};
    return true;
  });
  // Where rows of a log were deleted, the latest that is left need not be the latest that there was.
  const auto is_missing = [&](const IndexEntry& probe) {
    if (!counts.empty()) return probe.version > 0;
    return probe.version < (schema_.is_log() ? stamp_.whole_from_seq : 0);
  };
  if (schema_.is_log() && std::ranges::any_of(probes, is_missing)) find_last_gap();
  if (may_lack) {
    for (const IndexEntry& probe : probes | std::views::filter(is_missing)) places[probe.row] = {};
  } else if (std::ranges::any_of(probes, is_missing)) {
    throw lacking_rows();
  }
  return places;
}

TableError Draft::lacking_rows() const {
  const Schema& source = schema_.source();
  if (!schema_.is_log()) {
    return {source.name, std::format("{} lacks rows that the source's log changes.", log_.url()),
            "Let nothing else change the rows of that table."};
  }
  return {source.name,
          std::format("An update of {} left a value out of the log, and rows that may hold it were deleted "
                      "from the lake.",
                      source.name.text()),
          source.dialect == "postgres"
              ? "With REPLICA IDENTITY FULL on that table, updates need no earlier rows."
              : "Keep the latest row of each key in the lake."};
}

void Draft::read_within(const Bounds& bounds, bool may_lack, const RowSink& sink) try {
  before_reading_();
  appender_.close();
  std::map<std::string, const roaring::Roaring*> changed;
  for (const FileId file : with_new_deletes_) changed[*index_.name_of(file)] = &deleted_.at(file);
  std::vector<StoredFile> files;
  files.reserve(live_.size());
  for (const auto& [name, file] : live_) {
    files.push_back({.file = file,
                     .absent = changed.contains(name)        ? *changed.at(name)
                               : log_.files().contains(name) ? log_.deleted_rows(name)
                                                             : roaring::Roaring()});
  }
  const BoundsTest test(schema_.source(), bounds);
  const StoredRows rows(context_.store, folder_, schema_, std::move(files), context_.options.spill_dir,
                        &test);
  if (schema_.is_log() && !may_lack && has_gap_after(rows.last_truncate())) {
    throw NeedsCopy(
        schema_.source().name,
        std::format(
            "A partition of {} has gone, and rows that tell which keys it had were deleted from the lake.",
            schema_.source().name.text()),
        "To spare it that, keep the rows since its last truncate.");
  }
  for (std::size_t part = 0; part < rows.parts(); ++part) rows.read(part, schema_.identity(), sink);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::corrupt) throw;
  throw damaged(error);
}

TableError Draft::damaged(const Error& error) const {
  return {schema_.source().name, error.what(), "Let nothing else write that table's files."};
}

bool Draft::has_gap_after(std::int64_t seq) {
  if (schema_.source().may_lack_rows) return false;  // No copy could fill it.
  if (stamp_.whole_from_seq > seq + 1) find_last_gap();
  return stamp_.whole_from_seq > seq + 1;
}

// Each number has had a row.
void Draft::find_last_gap() {
  roaring::Roaring64Map missing;
  missing.addRange(1, static_cast<std::uint64_t>(stamp_.whole_from_seq));
  const std::size_t column = schema_.meta(Meta::seq);
  for (const auto& [name, file] : log_.files()) {
    const roaring::Roaring deleted = log_.deleted_rows(name);
    read(file, {&column, 1}, {}, [&](std::uint64_t first_row, std::int64_t rows, const auto& arrays) {
      const ArrayPtr kept = without_rows(deleted, arrays, first_row, rows)[column];
      for (const auto seq : static_cast<const arrow::Int64Array&>(*kept))
        missing.remove(static_cast<std::uint64_t>(seq.value_or(0)));
    });
  }
  stamp_.whole_from_seq = missing.isEmpty() ? 0 : static_cast<std::int64_t>(missing.maximum()) + 1;
}

void Draft::read(const DataFile& file, std::span<const std::size_t> columns,
                 std::span<const std::uint32_t> rows, const ParquetReader::OnArrays& on_arrays) try {
  before_reading_();
  ParquetReader(context_.store, folder_, file).scan(schema_.columns(), columns, rows, on_arrays);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::corrupt) throw;
  throw damaged(error);
}

void Draft::scan(FileId file, std::span<const std::size_t> columns, std::span<const std::uint32_t> rows,
                 const ParquetReader::OnArrays& on_arrays) {
  has_read_values_ = true;
  if (appender_.is_writing(file)) appender_.close();
  read(live_.at(*index_.name_of(file)), columns, rows,
       [&](std::uint64_t first_row, std::int64_t count, const auto& arrays) {
         if (context_.stop.stop_requested()) throw Stopped();
         on_arrays(first_row, count, arrays);
       });
}

void Draft::rewrite(FileId file) {
  const auto columns =
      std::views::iota(std::size_t{0}, schema_.columns().size()) | std::ranges::to<std::vector>();
  scan(file, columns, {}, [&](std::uint64_t first_row, std::int64_t rows, const auto& arrays) {
    appender_.write(without_rows(deleted_.at(file), arrays, first_row, rows));
  });
}

void Draft::commit(Position position) {
  appender_.close();
  TableCommit commit{.stamp = stamp_, .replaces = replaces_};
  for (const FileId file : with_new_deletes_) {
    const std::string name = *index_.name_of(file);
    if (live_.at(name).rows == deleted_.at(file).cardinality()) {
      drop_file(name);
    } else if (context_.options.compatibility == Compatibility::synapse) {
      rewrite(file);
      drop_file(name);
    } else {
      commit.deleted_rows[name] = deleted_.at(file);
    }
  }
  appender_.finish();
  index_.keep_only([&](const std::string& name) { return live_.contains(name); });
  tidy_index();

  commit.columns = commit.file_columns = file_columns();
  commit.stamp.position = position;
  commit.stamp.next_seq = next_seq_;
  commit.added.assign_range(std::exchange(added_, {}) | std::views::values);
  for (const std::string& name : log_.files() | std::views::keys) {
    if (!live_.contains(name)) commit.removed.insert(name);
  }
  log_.commit(commit);
  crash_point(Step::lake_table_committed);
  index_.save(position);
}

}  // namespace tc::lake
