// An open transaction keeps its changes as they were logged, and they are decoded when it commits. A
// compensation undoes one record, which can be half of a row's change, and DDL counts only once it is
// committed.
#pragma once

#include <string>
#include <vector>

#include "io/spool_stack.h"
#include "sources/db2/decode/work.h"

namespace tc::db2 {

/// Its bytes are the old row and the new one, or a LOB's data.
struct Entry {
  Lri lri;
  Rid rid = 0;
  TableId part = 0;
  std::uint32_t old_size = 0;
  std::uint32_t column = 0;
  std::uint32_t kind = 0;

  [[nodiscard]] Work::Kind work() const { return static_cast<Work::Kind>(kind); }
  [[nodiscard]] bool is_row() const { return work() <= Work::Kind::update; }
};

struct Trouble {
  TableId part = 0;
  Lri lri;
  /// A clause, as of Malformed.
  std::string what;
  /// Else it is Untold.
  bool is_malformed = false;
};

/// What a transaction has done to a table, other than to its rows.
struct Event {
  TableId part = 0;
  Lri lri;
  Work::Kind kind{};
};

struct Transaction {
  /// `budget` must outlive it.
  explicit Transaction(SpoolBudget& budget) : entries(budget) {}

  /// Only the first of each kind for a part is kept.
  void add(Trouble trouble);
  /// Takes back the newest change to a row, if it is the one that is named.
  [[nodiscard]] bool undo_row(TableId part, Rid rid, Work::Kind kind);
  /// Takes back the out-of-row data that no row has followed.
  void undo_out_of_row();
  [[nodiscard]] bool is_empty() const { return entries.empty() && events.empty() && troubles.empty(); }
  void reset();

  Tid tid = 0;
  /// Of its first record that matters.
  Lri first;
  SpoolStack<Entry> entries;
  std::vector<Event> events;
  std::vector<Trouble> troubles;
  bool has_inserts = false;
  bool has_other_changes = false;
};

}  // namespace tc::db2
