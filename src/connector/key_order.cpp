#include "connector/key_order.h"

#include <algorithm>
#include <ranges>

namespace tc {
namespace {

constexpr std::size_t kMostHeldBytes = 48 * kMiB;
/// What the indexes take for each.
constexpr std::size_t kMoveBytes = 128;
constexpr std::size_t kMostArrivals = 800'000;

}  // namespace

void KeyOrder::add(const Change& change, Keys keys) {
  if (const auto held = by_row_.find(keys.row); held != by_row_.end()) release(held->second);
  if (change.op == Op::insert) {
    if (const auto held = by_old_key_.find(keys.after); held != by_old_key_.end()) release(held->second);
    arrive(keys);
    return on_change_(change);
  }
  if (change.op == Op::update && keys.before == keys.after) {
    const auto arrival = arrivals_.find(keys.before);
    if (arrival != arrivals_.end() && arrival->second == keys.row) arrival->second = keys.new_row;
    return on_change_(change);
  }
  if (const auto arrival = arrivals_.extract(keys.before); arrival && arrival.mapped() != keys.row)
    return on_loss_(change.schema);
  if (has_forgotten_) return on_loss_(change.schema);
  if (change.op == Op::remove) return on_change_(change);

  held_bytes_ += kMoveBytes + change.before.size() + change.after.size();
  if (held_bytes_ > kMostHeldBytes && !moves_.empty()) return on_loss_(change.schema);
  by_row_[keys.new_row] = by_old_key_[keys.before] = moves_.size();
  append_record(moves_.emplace_back(keys).record, change);
}

void KeyOrder::arrive(Keys keys) {
  if (arrivals_.size() == kMostArrivals) {
    arrivals_.clear();
    has_forgotten_ = true;
  }
  arrivals_[keys.after] = keys.new_row;
}

void KeyOrder::release(std::size_t first) {
  // Each of these waits for the next to free its key.
  std::vector<std::size_t> chain;
  for (std::size_t at = first;;) {
    chain.push_back(at);
    by_row_.erase(moves_[at].keys.new_row);
    by_old_key_.erase(moves_[at].keys.before);
    const auto next = by_old_key_.find(moves_[at].keys.after);
    if (next == by_old_key_.end()) break;
    at = next->second;
  }
  const auto pass_on = [&](std::size_t at, const auto& visit) {
    for_each_record(moves_[at].record,
                    [&](const Change& change, std::string_view /*record*/) { visit(change); });
  };
  // In a circle, one row steps out until the others have moved.
  const bool is_circle = moves_[chain.back()].keys.after == moves_[first].keys.before;
  if (is_circle)
    pass_on(first, [&](const Change& change) {
      on_change_({.op = Op::remove, .schema = change.schema, .before = change.before});
    });
  for (const std::size_t at : chain | std::views::reverse) {
    pass_on(at, [&](const Change& change) {
      if (!is_circle || at != first) return on_change_(change);
      std::vector<Cell> cells;
      split_row(change.after, cells);
      if (std::ranges::any_of(cells, &Cell::is_unchanged)) return on_loss_(change.schema);
      on_change_({.op = Op::insert, .schema = change.schema, .after = change.after});
    });
    arrive(moves_[at].keys);
    moves_[at].record = std::string();
  }
}

void KeyOrder::finish() {
  for (std::size_t at = 0; at < moves_.size(); ++at) {
    if (!moves_[at].record.empty()) release(at);
  }
  if (!moves_.empty()) moves_ = std::vector<Move>();
  if (!arrivals_.empty()) arrivals_.clear();
  held_bytes_ = 0;
  has_forgotten_ = false;
}

}  // namespace tc
