#include "sources/db2/capture/overlaps.h"

#include <algorithm>

#include "connector/change_run.h"

namespace tc::db2 {

void Overlaps::take_in() {
  if (!has_begun_) return;
  const std::scoped_lock lock(mutex_);
  has_begun_ = false;
  open_.append_range(std::exchange(begun_, {}));
}

void Overlaps::on_tables(const std::vector<TablePtr>& tables) {
  const std::scoped_lock lock(mutex_);
  tables_.clear();
  for (const TablePtr& table : tables) tables_[table->schema->number] = table;
}

void Overlaps::on_commit(Position position) {
  commit_ = position;
  take_in();
}

void Overlaps::on_change(const Change& change) {
  for (const auto& overlap : open_) {
    if (overlap->schema != change.schema || commit_ < overlap->from) continue;
    if (change.op > Op::remove) overlap->is_spoiled = true;
    if (!overlap->is_spoiled) append_record(overlap->changes, change);
  }
}

bool Overlaps::is_awaited(Lri next) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(awaited_, [&](Lri place) { return place <= next; });
}

void Overlaps::pass(Lri next, Position position) {
  take_in();
  const std::scoped_lock lock(mutex_);
  std::erase_if(awaited_, [&](Lri place) { return place <= next; });
  std::erase_if(open_, [&](const std::shared_ptr<Overlap>& overlap) {
    if (!overlap->until || *overlap->until > next) return overlap.use_count() == 1;
    overlap->is_spoiled = overlap->is_spoiled || !tables_.contains(overlap->schema);
    overlap->mark = position;
    return true;
  });
  is_passed_.notify_all();
}

TablePtr Overlaps::table_of(const Schema& schema) {
  const std::scoped_lock lock(mutex_);
  const auto found = tables_.find(schema.number);
  if (found == tables_.end()) throw altered_at_copy(schema);
  return found->second;
}

void Overlaps::begin(const std::shared_ptr<Overlap>& overlap) {
  const std::scoped_lock lock(mutex_);
  begun_.push_back(overlap);
  has_begun_ = true;
}

void Overlaps::await(Lri place) {
  const std::scoped_lock lock(mutex_);
  awaited_.push_back(place);
}

Position Overlaps::finish(Overlap& overlap, Lri until, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  overlap.until = until;
  awaited_.push_back(until);
  if (!is_passed_.wait(lock, stop, [&] { return overlap.mark.has_value(); })) throw Stopped();
  return overlap.mark.value_or(Position());
}

}  // namespace tc::db2
