#pragma once

// Makes sure that the generated columns that the target computes get the source's values.

#include <atomic>
#include <memory>
#include <optional>

#include "clients/postgres/connection.h"
#include "connector/finding.h"
#include "connector/target.h"
#include "targets/postgres/table.h"

namespace tc::pgtarget {

/// Whether a computed value may change if the target has that column in this type and collation.
[[nodiscard]] bool changes_computed(const Schema& schema, const Column& column, std::string_view type,
                                    std::string_view collation);

/// Whether a computed value may depend on how that type sorts, or its part of UserType::collations.
[[nodiscard]] bool computes_by_order(const Schema& schema, const UserType& type, std::string_view part);

/// Why the target would compute other values for some rows, as far as the schema tells.
[[nodiscard]] std::optional<Finding> obstacle_to_computing(pg::Connection& connection, const Schema& schema);

/// Compares the values that the target has computed in a copy with those that the source holds.
class ComputedCheck {
 public:
  /// Takes the last cell off each row, which is that of Snapshot::add_computed. This and `schema` must
  /// outlive it.
  [[nodiscard]] std::unique_ptr<Loader> before(std::unique_ptr<Loader> loader, const Schema& schema);
  /// Once all is loaded. Throws TableError.
  void require_same(pg::Connection& connection, const Schema& schema, const TargetTable& table) const;

 private:
  /// Of a hash of each such cell.
  std::atomic<std::uint64_t> sum_ = 0;
};

}  // namespace tc::pgtarget
