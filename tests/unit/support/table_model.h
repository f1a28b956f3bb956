#pragma once

#include <algorithm>
#include <set>
#include <stdexcept>

#include "connector/reduce.h"
#include "support/rows.h"

namespace tc::test {

/// A table in memory that throws on any change that does not fit its rows.
class TableModel {
 public:
  explicit TableModel(std::vector<std::size_t> key = {}) : key_(std::move(key)) {}

  [[nodiscard]] const std::multiset<Cells>& rows() const { return rows_; }
  [[nodiscard]] bool has(const Cells& row) const { return find(row) != rows_.end(); }

  void insert(Cells row) {
    if (std::ranges::contains(row, kUnchanged) || (!key_.empty() && has(row)))
      throw std::logic_error("a bad insert");
    rows_.insert(std::move(row));
  }

  /// One change, as the source made it.
  void apply(const Change& change) {
    if (change.op == Op::truncate) rows_.clear();
    if (change.op == Op::insert) insert(unpack(change.after));
    if (change.op == Op::remove) take(change.before);
    if (change.op == Op::update)
      insert(filled(change.after, take(change.before.empty() ? change.after : change.before)));
  }

  /// Net changes, in the order that their contract gives.
  void apply(const NetChanges& net) {
    if (net.truncated) rows_.clear();
    const TableModel before = *this;
    for (std::size_t at = 0; at < net.deletes.size(); ++at) {
      for (auto left = key_.empty() ? net.delete_counts[at] : 1; left > 0; --left) take(net.deletes[at]);
    }
    for (std::size_t at = 0; at < net.moves.size(); ++at) {
      insert(filled(net.moves[at], TableModel(before).take(net.origins[at])));
    }
    for (const Row row : net.updates) insert(filled(row, take(row)));
    for (const Row row : net.inserts) insert(unpack(row));
  }

 private:
  [[nodiscard]] std::multiset<Cells>::const_iterator find(const Cells& row) const {
    if (key_.empty()) return rows_.find(row);
    return std::ranges::find_if(rows_, [&](const Cells& held) {
      return std::ranges::all_of(key_, [&](std::size_t column) { return held[column] == row[column]; });
    });
  }

  Cells take(Row row) {
    const auto found = find(unpack(row));
    if (found == rows_.end()) throw std::logic_error("a row is missing");
    return std::move(rows_.extract(found).value());
  }

  static Cells filled(Row row, const Cells& old) {
    Cells cells = unpack(row);
    for (std::size_t column = 0; column < cells.size(); ++column) {
      if (cells[column] == kUnchanged) cells[column] = old[column];
    }
    return cells;
  }

  std::vector<std::size_t> key_;
  std::multiset<Cells> rows_;
};

/// A change that owns its rows.
struct OwnedChange {
  Op op = Op::insert;
  std::string before;
  std::string after;

  [[nodiscard]] Change view(SchemaNumber schema) const {
    return {.op = op, .schema = schema, .before = before, .after = after};
  }
};

/// A change that fits `table`, among few keys and values so that they collide. `pick(n)` is below n.
template <class Pick>
OwnedChange random_change(const Schema& schema, const TableModel& table, Pick pick) {
  if (pick(60) == 0) return {.op = Op::truncate};
  Cells row;
  row.reserve(schema.columns.size());
  for (std::size_t column = 0; column < schema.columns.size(); ++column) {
    row.push_back(!schema.is_key(column) && pick(5) == 0 ? kNull
                                                         : std::to_string(pick(schema.key.empty() ? 2 : 4)));
  }
  const bool is_free = schema.key.empty() || !table.has(row);
  if (table.rows().empty() || (is_free && pick(3) == 0)) return {.op = Op::insert, .after = pack(row)};

  Cells old = *std::next(table.rows().begin(), static_cast<std::ptrdiff_t>(pick(table.rows().size())));
  const bool moves = is_free && pick(2) == 0;
  for (std::size_t column = 0; column < row.size() && !schema.key.empty(); ++column) {
    if (schema.is_key(column)) {
      if (!moves) row[column] = old[column];
    } else {
      old[column] = kNull;
      if (pick(2) == 0) row[column] = kUnchanged;
    }
  }
  if (pick(4) == 0) return {.op = Op::remove, .before = pack(old)};
  return {.op = Op::update,
          .before = moves || schema.key.empty() || pick(2) == 0 ? pack(old) : "",
          .after = pack(row)};
}

}  // namespace tc::test
