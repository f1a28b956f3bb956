// Decides what DDL has done to a table's rows. Pure.
#pragma once

#include <span>
#include <string_view>

#include "sources/oracle/decode/ddl.h"
#include "sources/oracle/dictionary/catalog.h"

namespace tc::oracle {

struct DdlOutcome {
  bool truncates = false;
  /// The transaction's changes to the table's rows only took a dropped column out of them.
  bool rewrites = false;
  /// Why it needs a new copy. Empty if it does not.
  std::string_view doubt;
};

struct DdlFacts {
  std::span<const Ddl> statements;
  /// The same transaction changed the table's rows.
  bool changed_rows = false;
  /// A segment that is new to it had been given rows.
  bool gained_rows = false;
  bool can_copy = false;
};

/// What may have come before a statement that the dictionary already shows.
struct PastFacts {
  /// It has a key, and the commit's changes to the dictionary do not show that another constraint is meant.
  bool may_mean_key = false;
  bool has_had_changes = false;
  /// Rows were written into a partition or a segment that the statement does away with.
  bool has_missed_changes = false;
};

/// For a transaction that changed what the dictionary has of the table.
[[nodiscard]] DdlOutcome outcome_of_change(const Table& before, const Table& after, const DdlFacts& facts);
/// For a statement on the table that the dictionary already shows, as it is of a later time.
[[nodiscard]] DdlOutcome outcome_of_past_statement(const Ddl& statement, const PastFacts& facts);
/// For one whose changes to the dictionary the redo lacks.
[[nodiscard]] DdlOutcome outcome_of_lone_statement(const Ddl& statement);

}  // namespace tc::oracle
