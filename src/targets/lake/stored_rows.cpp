#include "targets/lake/stored_rows.h"

#include <arrow/array.h>

#include <algorithm>
#include <mutex>
#include <ranges>

#include "io/buckets.h"
#include "io/side_by_side.h"
#include "targets/lake/index/key_hash.h"
#include "targets/lake/parquet/row_decoder.h"

namespace tc::lake {
namespace {

constexpr std::size_t kRunBytes = 256 * kKiB;
constexpr std::size_t kReplayMemoryBytes = 32 * kMiB;
constexpr std::size_t kThreads = 2;

/// A row of a log.
struct Event {
  KeyHash key;
  std::int64_t seq = 0;
  std::uint32_t file : 31 = 0;
  std::uint32_t is_delete : 1 = 0;
  std::uint32_t row = 0;
};

/// How many of one key's events, from the last, hold rows. They are sorted, with the deletes first if there
/// is no key. An event that is there twice is a doubled row.
std::ptrdiff_t live_events(std::span<const Event> events, bool has_key) {
  if (has_key)
    return events.back().is_delete != 0 ? 0 : std::ranges::count(events, events.back().seq, &Event::seq);
  const std::ptrdiff_t deletes =
      std::ranges::count_if(events, [](const Event& one) { return one.is_delete != 0; });
  return std::max<std::ptrdiff_t>(0, std::ssize(events) - (2 * deletes));
}

/// Whether each row of a file is deleted, asked in order.
class Absence {
 public:
  explicit Absence(const roaring::Roaring& absent) : next_(absent.begin()), end_(absent.end()) {}

  bool has(std::uint32_t row) {
    while (next_ != end_ && *next_ < row) ++next_;
    return next_ != end_ && *next_ == row;
  }

 private:
  roaring::Roaring::const_iterator next_;
  const roaring::Roaring::const_iterator& end_;
};

}  // namespace

std::vector<StoredFile> stored_files(const TableLog& log) {
  std::vector<StoredFile> files;
  for (const auto& [name, file] : log.files())
    files.push_back({.file = file, .absent = log.deleted_rows(name)});
  return files;
}

StoredRows::StoredRows(ObjectStore& store, std::string folder, const LakeSchema& schema,
                       std::vector<StoredFile> files, const std::filesystem::path& spill_dir,
                       const BoundsTest* within)
    : store_(store), folder_(std::move(folder)), schema_(schema), files_(std::move(files)) {
  const std::int64_t truncate = schema.is_log() ? last_truncate() : 0;
  if (within != nullptr) keep_within(*within);
  if (schema.is_log()) keep_latest(truncate, spill_dir);
}

template <class Begin>
void StoredRows::scan(const StoredFile& file, std::span<const std::size_t> columns, Begin begin) const {
  Absence absence(file.absent);
  ParquetReader(store_, folder_, file.file)
      .scan(schema_.columns(), columns, {},
            [&](std::uint64_t first, std::int64_t rows, const Arrays& arrays) {
              auto visit = begin(arrays);
              for (std::int64_t row = 0; row < rows; ++row) {
                const auto place = static_cast<std::uint32_t>(first + static_cast<std::uint64_t>(row));
                if (!absence.has(place)) visit(row, place);
              }
            });
}

void StoredRows::read(std::size_t part, std::vector<std::size_t> columns, const RowSink& sink) const {
  columns.push_back(schema_.rescued());
  std::string rows;
  std::size_t count = 0;
  scan(files_[part], columns, [&](const Arrays& arrays) {
    return [&, decoder = RowDecoder(schema_, arrays)](std::int64_t row, std::uint32_t /*place*/) {
      decoder.append(row, rows);
      ++count;
      if (rows.size() < kRunBytes) return;
      sink(rows, std::exchange(count, 0));
      recycle(rows, 4 * kRunBytes);
    };
  });
  if (count > 0) sink(rows, count);
}

std::int64_t StoredRows::last_truncate() const {
  const std::array columns{schema_.meta(Meta::op), schema_.meta(Meta::seq)};
  std::vector<std::int64_t> last(files_.size() + 1);
  side_by_side(files_.size(), kThreads, [&](std::size_t file) {
    scan(files_[file], columns, [&](const Arrays& arrays) {
      return [&](std::int64_t row, std::uint32_t /*place*/) {
        if (static_cast<const arrow::StringArray&>(*arrays[columns[0]]).GetView(row) == "truncate")
          last[file] =
              std::max(last[file], static_cast<const arrow::Int64Array&>(*arrays[columns[1]]).Value(row));
      };
    });
  });
  return std::ranges::max(last);
}

void StoredRows::keep_within(const BoundsTest& bounds) {
  std::vector<std::size_t> columns = bounds.columns();
  columns.append_range(std::array{schema_.identity().front(), schema_.rescued()});
  side_by_side(files_.size(), kThreads, [&](std::size_t at) {
    roaring::Roaring inside;
    std::string row;
    std::vector<Cell> cells;
    scan(files_[at], columns, [&](const Arrays& arrays) {
      return [&, decoder = RowDecoder(schema_, arrays)](std::int64_t number, std::uint32_t place) {
        row.clear();
        decoder.append(number, row);
        split_row(row, cells);
        if (bounds.contains(cells)) inside.add(place);
      };
    });
    if (inside.isEmpty()) {
      files_[at].file.name.clear();
      return;
    }
    inside.flip(0, ParquetReader(store_, folder_, files_[at].file).rows());
    files_[at].absent = std::move(inside);
  });
  std::erase_if(files_, [](const StoredFile& one) { return one.file.name.empty(); });
}

void StoredRows::keep_latest(std::int64_t after_seq, const std::filesystem::path& spill_dir) {
  std::vector<std::size_t> columns = schema_.identity();
  columns.append_range(std::array{schema_.meta(Meta::op), schema_.meta(Meta::seq), schema_.rescued()});
  SpoolBudget budget{.limit_bytes = kReplayMemoryBytes, .directory = spill_dir};
  Buckets buckets(budget);
  side_by_side(files_.size(), kThreads, [&](std::size_t file) {
    roaring::Roaring older;
    scan(files_[file], columns, [&](const Arrays& arrays) {
      return [&, keys = hash_keys(schema_, arrays)](std::int64_t row, std::uint32_t place) {
        const auto& ops = static_cast<const arrow::StringArray&>(*arrays[schema_.meta(Meta::op)]);
        Event event{.key = keys[static_cast<std::size_t>(row)],
                    .seq = static_cast<const arrow::Int64Array&>(*arrays[schema_.meta(Meta::seq)]).Value(row),
                    .file = static_cast<std::uint32_t>(file) & INT32_MAX,
                    .is_delete = ops.GetView(row) == "delete" ? 1U : 0U,
                    .row = place};
        if (event.seq <= after_seq) return older.add(place);
        buckets.add(static_cast<std::uint32_t>(event.key.low), bytes_of(event));
      };
    });
    files_[file].absent |= older;
  });

  const bool has_key = !schema_.source().key.empty();
  std::mutex mutex;
  buckets.drain(kThreads, [&](const Buckets::Group& group) {
    std::vector<Event> events;
    group([&](std::string_view entry) { events.push_back(from_bytes<Event>(entry)); });
    std::ranges::sort(events, {}, [&](const Event& event) {
      return std::tuple(event.key, has_key || event.is_delete == 0, event.seq);
    });
    const std::scoped_lock lock(mutex);
    for (const auto same :
         events | std::views::chunk_by([](const Event& a, const Event& b) { return a.key == b.key; })) {
      for (const Event& event : same | std::views::take(std::ssize(same) - live_events(same, has_key)))
        files_[event.file].absent.add(event.row);
    }
  });
}

}  // namespace tc::lake
