#include "targets/lake/log_rows.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "connector/reduce.h"
#include "targets/lake/draft_sink.h"

namespace tc::lake {
namespace {

class LogWriter {
 public:
  LogWriter(Draft& draft, Placing placing)
      : draft_(draft),
        placing_(placing),
        schema_(draft.schema().source()),
        doubts_key_(placing.doubts(schema_, schema_.key)),
        sink_(draft, draft.appender()) {}

  void write(std::string_view records) {
    find_origins(records);
    for_each_record(records, [&](const Change& change, std::string_view /*record*/) { add(change); });
    complete();
  }

 private:
  /// A row with unchanged cells, and where the lake has those.
  struct Incomplete {
    std::vector<Cell> cells;
    LogEntry entry;
    RowPlace origin;
  };

  /// A key's latest row in this run.
  struct Latest {
    /// Empty if it has had none.
    std::vector<Cell> cells;
    RowPlace origin;
  };

  /// Empty for a row from before the table had this key.
  std::string key_of(Row row) {
    split_row(row, key_cells_);
    std::string key;
    for (const std::size_t column : schema_.key) {
      if (!key_cells_[column].has_value()) return {};
      key += key_cells_[column].packed();
    }
    return key;
  }

  static Row old_row(const Change& update) { return update.before.empty() ? update.after : update.before; }

  /// Before any row of this run is written, which would then be the latest.
  void find_origins(std::string_view records) {
    for_each_record(records, [&](const Change& change, std::string_view /*record*/) {
      if (change.op != Op::update) return;
      split_row(change.after, cells_);
      if (has_unchanged(cells_)) latest_[key_of(old_row(change))];
    });
    if (latest_.empty()) return;
    // Only a key whose first change needs an earlier row is looked for in the lake.
    std::vector<Row> rows;
    absl::flat_hash_map<std::string, bool> seen;
    for_each_record(records, [&](const Change& change, std::string_view /*record*/) {
      if (change.op != Op::insert && change.op != Op::update) return;
      split_row(change.after, cells_);
      if (const std::string key = key_of(old_row(change));
          has_unchanged(cells_) && !key.empty() && !seen.contains(key))
        rows.push_back(old_row(change));
      seen[key_of(change.after)];
    });
    const std::vector<RowPlace> places =
        draft_.find(hashes_of(draft_.schema(), rows), {}, placing_.is_history || schema_.may_lack_rows);
    if (!placing_.is_history && std::ranges::contains(places, RowPlace())) throw OlderThanLogs(schema_.name);
    for (const auto& [row, place] : std::views::zip(rows, places)) latest_[key_of(row)].origin = place;
  }

  LogEntry entry(std::string_view op) {
    return {.op = op,
            .lsn = transactions_.back().second,
            .seq = draft_.take_seq(),
            .commit = &transactions_.back().first,
            .is_history = placing_.is_history};
  }

  void add(const Change& change) {
    if (change.op == Op::transaction) {
      transactions_.emplace_back(change.commit(),
                                 lsn_text(draft_.era(), std::max(change.commit().position, placing_.floor)));
      return;
    }
    if (change.op == Op::truncate) return sink_.add_empty(entry("truncate"));
    const bool moves = change.op == Op::update && !change.before.empty() &&
                       (key_of(change.before).empty() || key_of(change.before) != key_of(change.after));
    if (change.op == Op::remove || moves) {
      split_row(change.before, cells_);
      // A delete need hold no more than the key.
      if (!schema_.key.empty()) std::ranges::replace_if(cells_, &Cell::is_unchanged, Cell::null());
      sink_.add(cells_, entry("delete"));
    }
    if (change.op != Op::remove)
      add_new_row(change, entry(change.op == Op::insert || moves ? "insert" : "update"));
  }

  void add_new_row(const Change& change, const LogEntry& log_entry) {
    split_row(change.after, cells_);
    for (const auto [cell, column] : std::views::zip(cells_, schema_.columns)) {
      if (cell.is_unchanged() && (doubts_key_ || std::ranges::contains(placing_.doubted, column.id)))
        cell = unknown_cell();
    }
    RowPlace origin;
    if (has_unchanged(cells_)) {
      const Latest& earlier = latest_.at(key_of(old_row(change)));
      origin = earlier.origin;
      const bool trusts_null = is_earlier_null_known(schema_, log_entry);
      for (std::size_t column = 0; column < std::min(earlier.cells.size(), schema_.columns.size());
           ++column) {
        const Cell was = earlier.cells[column];
        if (cells_[column].is_unchanged())
          cells_[column] = was.has_value() || was.is_unchanged() || trusts_null ? was : unknown_cell();
      }
    }
    if (!latest_.empty()) {
      if (const auto found = latest_.find(key_of(change.after));
          found != latest_.end() && !found->first.empty())
        found->second = {.cells = cells_, .origin = origin};
    }
    if (has_unchanged(cells_)) {
      incomplete_.push_back({.cells = cells_, .entry = log_entry, .origin = origin});
    } else {
      sink_.add(cells_, log_entry);
    }
  }

  void complete() {
    std::ranges::sort(incomplete_, {}, &Incomplete::origin);
    std::vector<RowPlace> origins;
    std::set<std::size_t> columns;
    for (const Incomplete& row : incomplete_) {
      origins.push_back(row.origin);
      note_unchanged(row.cells, columns);
    }
    sink_.add_from(origins, std::move(columns), [&](std::size_t at, StoredRow stored) {
      sink_.add(incomplete_[at].cells, incomplete_[at].entry, stored);
    });
  }

  Draft& draft_;
  Placing placing_;
  const Schema& schema_;
  /// The row that the lake has under a key may then be another.
  bool doubts_key_;
  DraftSink sink_;
  std::deque<std::pair<Commit, std::string>> transactions_;
  /// For the keys that an update with unchanged cells starts from.
  absl::flat_hash_map<std::string, Latest> latest_;
  std::vector<Incomplete> incomplete_;
  std::vector<Cell> cells_;
  std::vector<Cell> key_cells_;
};

}  // namespace

bool Placing::doubts(const Schema& schema, std::span<const std::size_t> columns) const {
  return std::ranges::any_of(
      columns, [&](std::size_t at) { return std::ranges::contains(doubted, schema.columns[at].id); });
}

void add_log_rows(Draft& draft, std::string_view records, Placing placing) {
  LogWriter(draft, placing).write(records);
}

}  // namespace tc::lake
