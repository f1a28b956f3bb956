#include "sources/db2/replay/transaction.h"

#include <algorithm>

namespace tc::db2 {

void Transaction::add(Trouble trouble) {
  const auto is_alike = [&](const Trouble& other) {
    return other.part == trouble.part && other.is_malformed == trouble.is_malformed;
  };
  if (std::ranges::none_of(troubles, is_alike)) troubles.push_back(std::move(trouble));
}

bool Transaction::undo_row(TableId part, Rid rid, Work::Kind kind) {
  undo_out_of_row();
  const auto top = entries.top();
  if (!top || top->part != part || top->rid != rid || top->work() != kind) return false;
  entries.pop(*top);
  undo_out_of_row();
  return true;
}

void Transaction::undo_out_of_row() {
  for (auto top = entries.top(); top && !top->is_row(); top = entries.top()) entries.pop(*top);
}

void Transaction::reset() {
  entries.clear();
  events.clear();
  troubles.clear();
  has_inserts = has_other_changes = false;
}

}  // namespace tc::db2
