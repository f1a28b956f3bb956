#include "agent/lifecycle.h"

#include <format>

namespace tc {
namespace {

constexpr int kMostTriesOnce = 3;

Transition blocked(const Error& error, int failures, bool once) {
  Transition transition{.state = TableState::blocked, .reason = error.what(), .fix = error.fix()};
  if (!once) transition.copy_after = backoff(failures, 2s, 10min);
  return transition;
}

}  // namespace

std::optional<Transition> on_reading(const TableRecord& record, const SourceTable* table) {
  const std::string name = record.name.text();
  if (table == nullptr) {
    if (record.state == TableState::dropped) return std::nullopt;
    return Transition{
        .state = TableState::dropped,
        .reason = std::format("{} is gone from the source, or is no longer chosen. Its copy stays.", name)};
  }
  if (table->problem) {
    return Transition{
        .state = TableState::blocked, .reason = table->problem->cause, .fix = table->problem->full_fix()};
  }
  if (record.state != TableState::streaming) {
    return Transition{.reason = record.state == TableState::pending ? record.reason : "", .copy_after = 0s};
  }
  if (!table->discontinuity.empty()) return copy_again(record.name, table->discontinuity);
  return std::nullopt;
}

Transition copy_again(const TableName& table, std::string_view why) {
  return {.reason = std::format("{} is copied again: {}.", table.text(), why), .copy_after = 0s};
}

Transition on_copy_failure(const Error& error, int failures, bool once) {
  if (error.kind() != ErrorKind::transient || (once && failures >= kMostTriesOnce))
    return blocked(error, failures, once);
  return {.reason = error.what(), .fix = error.fix(), .copy_after = backoff(failures, 500ms, 1min)};
}

Transition on_apply_failure(const Error& error, int failures, bool once) {
  // A new copy mends rows that were changed in the target. If the target refuses rows, the copy says so.
  if (failures > 1) return blocked(error, failures, once);
  return {
      .reason = std::format("{} It is copied again.", error.what()), .fix = error.fix(), .copy_after = 0s};
}

}  // namespace tc
