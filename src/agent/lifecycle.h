#pragma once

// Decides a table's state from what has happened to it. Pure.
//
//   pending -> copying -> catching_up -> streaming, and from any of them to blocked, dropped or pending.
//
// A first copy, a new table, a resync and a repair all take that one path.

#include <optional>
#include <span>
#include <string>

#include "connector/source.h"
#include "io/clock.h"

namespace tc {

struct Transition {
  TableState state = TableState::pending;
  std::string reason;
  std::string fix;
  /// When a copy may start. Never, if there is none: only the source can tell when the table is mended.
  std::optional<Duration> copy_after;
};

/// For a reading of the catalog that shows the table with a schema that is new to this run, or lacks it.
/// Nothing if the table needs no copy.
[[nodiscard]] std::optional<Transition> on_reading(const TableRecord& record, const SourceTable* table);

/// For rows that the log does not account for.
[[nodiscard]] Transition copy_again(const TableName& table, std::string_view why);

/// `failures` counts this one and those before it since the table last streamed for a while.
[[nodiscard]] Transition on_copy_failure(const Error& error, int failures, bool once);
[[nodiscard]] Transition on_apply_failure(const Error& error, int failures, bool once);

}  // namespace tc
