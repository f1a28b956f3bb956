#include "targets/lake/restate.h"

#include <ranges>

#include "model/value_text.h"
#include "targets/lake/draft_sink.h"
#include "targets/lake/stored_rows.h"

namespace tc::lake {

std::string restate(LakeContext context, TableLog& log, const SchemaChange& change, const Stamp& stamp,
                    const std::function<void()>& on_ready, const std::stop_token& stop) {
  // For each new column: its place in an old row, or else its packed cell.
  std::vector<std::pair<std::size_t, std::string>> origins;
  Schema from = *change.from;
  for (const Column& column : change.to->columns) {
    const auto was = std::ranges::find(from.columns, column.id, &Column::id);
    auto& [place, cell] = origins.emplace_back(was - from.columns.begin(), "");
    if (was != from.columns.end()) {
      was->shape.delimiter = column.shape.delimiter;  // A stored definition lacks it.
    } else if (column.older_value) {
      append_cell_with(cell, [&] { append_exactly(column.kind, *column.older_value, cell); });
    } else {
      cell = Cell::null().packed();
    }
  }
  const auto columns = std::views::iota(std::size_t{0}, from.columns.size()) | std::ranges::to<std::vector>();
  const LakeSchema before(std::make_shared<const Schema>(std::move(from)), context.options, log.columns());
  const StoredRows stored(context.store, log.folder(), before, stored_files(log), context.options.spill_dir);

  Draft draft(context, log, change.to, stamp, /*replaces=*/false);
  if (draft.has_gap_after(stored.last_truncate())) return "some of its rows were deleted from the lake";
  draft.begin_generation();
  DraftSink sink(draft, draft.appender());
  const std::string lsn = lsn_text(stamp.era, stamp.position);
  sink.add_empty({.op = "truncate", .lsn = lsn, .seq = draft.take_seq()});
  sink.flush();
  std::vector<Cell> old_cells;
  std::vector<Cell> cells;
  for (std::size_t part = 0; part < stored.parts(); ++part) {
    stored.read(part, columns, [&](std::string_view rows, std::size_t /*count*/) {
      if (stop.stop_requested()) throw Stopped();
      while (!rows.empty()) {
        rows.remove_prefix(split_row(rows, old_cells).size());
        cells.clear();
        for (const auto& [place, cell] : origins)
          cells.push_back(cell.empty() ? old_cells[place] : Cell(cell.data()));
        sink.add(cells, {.op = "snapshot", .lsn = lsn, .seq = draft.take_seq()});
      }
      sink.flush();
    });
  }
  on_ready();
  draft.commit(stamp.position);
  return {};
}

}  // namespace tc::lake
