#include "targets/lake/stored_rows.h"

#include <arrow/array.h>

#include <algorithm>
#include <mutex>
#include <ranges>

#include "io/buckets.h"
#include "io/side_by_side.h"
#include "model/row_run.h"
#include "targets/lake/index/key_hash.h"
#include "targets/lake/parquet/row_decoder.h"

namespace tc::lake {
namespace {

constexpr std::size_t kReplayMemoryBytes = 32 * kMiB;
constexpr std::size_t kThreads = 2;
constexpr std::size_t kMostEvents = 1U << 19U;

/// A row of a log.
struct Event {
  KeyHash key;
  std::int64_t seq = 0;
  std::uint32_t file : 30 = 0;
  /// It takes the place of a row of its key, and it is a row itself. An update is both.
  std::uint32_t takes : 1 = 0;
  std::uint32_t gives : 1 = 0;
  std::uint32_t row = 0;
};

using OnGone = std::function<void(const Event&)>;

/// For some of a group's events, sorted. It keeps a key with very many updates from filling the memory.
void drop_replaced_updates(std::vector<Event>& events, const OnGone& on_gone) {
  auto kept = events.begin();
  for (auto event = events.begin(); event != events.end(); ++event) {
    const auto next = event + 1;
    if (event->takes != 0 && event->gives != 0 && next != events.end() && next->key == event->key &&
        next->takes != 0 && next->seq != event->seq) {
      on_gone(*event);
    } else {
      *kept++ = *event;
    }
  }
  events.erase(kept, events.end());
}

/// Passes on those of the sorted events that are no longer rows. A key that is inserted twice keeps both
/// rows, as does an event that is there twice.
void replay(std::span<const Event> events, const OnGone& on_gone) {
  std::vector<const Event*> live;
  const Event* last = nullptr;
  for (const Event& event : events) {
    if (last != nullptr && last->key != event.key) live.clear();
    if (event.takes != 0 && !live.empty() && live.back()->seq != event.seq) {
      on_gone(*live.back());
      live.pop_back();
    }
    if (event.gives != 0) {
      live.push_back(&event);
    } else {
      on_gone(event);
    }
    last = &event;
  }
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
    : store_(store),
      folder_(std::move(folder)),
      schema_(schema),
      files_(std::move(files)),
      last_truncate_(schema.is_log() ? find_last_truncate() : 0) {
  if (within != nullptr) keep_within(*within);
  if (schema.is_log()) keep_latest(last_truncate_, spill_dir);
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
  RowRun run(sink);
  scan(files_[part], columns, [&](const Arrays& arrays) {
    return [&, decoder = RowDecoder(schema_, arrays)](std::int64_t row, std::uint32_t /*place*/) {
      run.add([&](std::string& rows) { decoder.append(row, rows); });
    };
  });
  run.flush();
}

std::int64_t StoredRows::find_last_truncate() const {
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
    Buckets::Writer writer(buckets);
    scan(files_[file], columns, [&](const Arrays& arrays) {
      return [&, keys = hash_keys(schema_, arrays)](std::int64_t row, std::uint32_t place) {
        const std::string_view op =
            static_cast<const arrow::StringArray&>(*arrays[schema_.meta(Meta::op)]).GetView(row);
        Event event{.key = keys[static_cast<std::size_t>(row)],
                    .seq = static_cast<const arrow::Int64Array&>(*arrays[schema_.meta(Meta::seq)]).Value(row),
                    .file = static_cast<std::uint32_t>(file) & (UINT32_MAX >> 2U),
                    .takes = op == "delete" || op == "update" ? 1U : 0U,
                    .gives = op == "delete" ? 0U : 1U,
                    .row = place};
        if (event.seq <= after_seq) return older.add(place);
        writer.add(static_cast<std::uint32_t>(event.key.low), bytes_of(event));
      };
    });
    writer.flush();
    files_[file].absent |= older;
  });

  std::mutex mutex;
  buckets.drain(kThreads, [&](const Buckets::Group& group) {
    std::vector<Event> events;
    const auto settle = [&](auto pass) {
      std::ranges::sort(events, {}, [](const Event& event) { return std::tie(event.key, event.seq); });
      const std::scoped_lock lock(mutex);
      pass(events, [&](const Event& event) { files_[event.file].absent.add(event.row); });
    };
    std::size_t most = kMostEvents;
    group([&](std::string_view entry) {
      events.push_back(from_bytes<Event>(entry));
      if (events.size() < most) return;
      settle(drop_replaced_updates);
      most = std::max(most, 2 * events.size());
    });
    settle(replay);
  });
}

}  // namespace tc::lake
