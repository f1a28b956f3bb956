#pragma once

#include <optional>

#include "connector/table_filter.h"
#include "targets/postgres/state_store.h"
#include "targets/postgres/table.h"

namespace tc::pgtarget {

/// Where a new copy of a table goes.
struct Placement {
  enum class Way : std::uint8_t {
    create,
    /// Into an empty table that the user made.
    adopt,
    /// In place of the rows of our earlier copy.
    refill,
    /// In place of the table that we made for an earlier definition.
    replace,
  };

  Way way = Way::create;
  /// We made the table, or will.
  bool created = true;
  std::optional<Finding> refusal;
};

/// For a target that is the source's own database: why a copy of `table` would feed itself.
[[nodiscard]] std::optional<Finding> feedback(const Options& options, const TableFilter& chosen,
                                              const TableName& table);

/// Changes nothing. `existing` describes the schema's destination.
[[nodiscard]] Placement place(pg::Connection& connection, const Options& options, const Schema& schema,
                              const std::optional<TargetTable>& existing);

}  // namespace tc::pgtarget
