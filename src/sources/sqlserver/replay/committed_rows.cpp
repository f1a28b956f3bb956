#include "sources/sqlserver/replay/committed_rows.h"

#include <algorithm>

#include "connector/spooled_snapshot.h"
#include "model/row_run.h"

namespace tc::mssql {
namespace {

/// The mirror, with what readers do not see taken back.
class CommittedView {
 public:
  CommittedView(const std::vector<PartitionId>& partitions, Mirror& mirror, Replayer* replayer)
      : stored_(mirror.store()), other_(mirror.spill_dir(), 16 * kMiB) {
    for (const PartitionId id : partitions)
      stored_.scan(shown_rows(id),
                   [&](std::string_view key, std::string_view row) { other_.put(id, key, row); });
    if (replayer == nullptr) return;
    replayer->uncommitted([&](const UndoLog::Entry& entry) {
      if (entry.space == kLosses &&
          std::ranges::binary_search(partitions, from_bytes<PartitionId>(entry.key)))
        throw Malformed(std::string(entry.previous));
      const PartitionId id = entry.space & ~Space{0xFFFF};
      if (entry.space != kPieces && !std::ranges::binary_search(partitions, id)) return;
      if (entry.space == kPieces || entry.space == id) {
        other_.put(entry.space, entry.key, std::string(1, '=').append(entry.previous));
      } else if (entry.space == shown_rows(id) && !entry.previous.empty()) {
        other_.put(id, entry.key, entry.previous);
      }
    });
  }

  [[nodiscard]] std::string_view find(Space space, std::string_view key) {
    const std::string_view other = other_.find(space, key);
    return other.empty() ? stored_.find(space, key) : other.substr(1);
  }

  void scan(Space space, absl::FunctionRef<void(std::string_view)> visit) {
    stored_.scan(space, [&](std::string_view key, std::string_view row) {
      if (other_.find(space, key).empty()) visit(row);
    });
    other_.scan(space, [&](std::string_view /*key*/, std::string_view row) { visit(row.substr(1)); });
  }

 private:
  RowStore& stored_;
  /// In the form of `shown_rows`.
  RowStore other_;
};

}  // namespace

std::unique_ptr<Snapshot> committed_rows(const Table& table, Mirror& mirror, Replayer* replayer,
                                         Position mark, SpoolBudget& budget, const std::stop_token& stop) {
  auto snapshot = std::make_unique<SpooledSnapshot>(budget);
  snapshot->set_mark(mark);
  CommittedView view(table.attached(), mirror, replayer);
  const RowSink sink = [&](std::string_view rows, std::size_t count) {
    if (stop.stop_requested()) throw Stopped();
    snapshot->add(rows, count);
  };
  RowRun run(sink);
  std::string value;
  for (const Partition& partition : table.partitions) {
    if (!partition.is_attached) continue;
    std::int64_t unpaired_stubs = 0;
    view.scan(partition.id, [&](std::string_view row) {
      const RowType type = type_of(row);
      unpaired_stubs += (type == RowType::stub ? 1 : 0) - (type == RowType::forwarded ? 1 : 0);
      if (type > RowType::forwarded) return;
      run.add([&](std::string& to) {
        const auto off_row = [&](std::size_t column, std::string_view pointer) {
          const Assembly result =
              assemble(pointer, [&](std::string_view address) { return view.find(kPieces, address); }, value);
          require(result != Assembly::missing, "a piece of an off-row value is missing");
          if (result == Assembly::null) to += Cell::null().packed();
          if (result == Assembly::whole)
            append_cell_with(to, [&] { partition.fields[column].decoder.append(value, to); });
        };
        append_cells(partition.fields, row, off_row, to);
      });
    });
    require(unpaired_stubs == 0, "its forwarded rows and their stubs do not pair up");
  }
  run.flush();
  return snapshot;
}

}  // namespace tc::mssql
