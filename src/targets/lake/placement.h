// Whether a table may go where the configuration puts it.
#pragma once

#include <mutex>

#include "connector/finding.h"
#include "targets/lake/table_log.h"

namespace tc::lake {

/// Why a copy of the table cannot go to `log`. `pipeline` is as in a Stamp.
[[nodiscard]] std::optional<Finding> refusal_of(ObjectStore& store, const TableLog& log,
                                                const SchemaPtr& schema, std::int64_t pipeline,
                                                const Options& options);

/// The name of a column whose values cannot be added to those that `log` has. Empty if there is none.
[[nodiscard]] std::string misfit_column(const TableLog& log, const SchemaPtr& schema, const Options& options);

/// Keeps two tables from one folder, and from one name in the catalog. Safe on any thread.
class Claims {
 public:
  /// `options` must outlive this.
  explicit Claims(const Options& options) : options_(options) {}

  /// Why the table cannot have its place.
  [[nodiscard]] std::optional<Finding> claim(const TableName& table);

 private:
  const Options& options_;
  std::mutex mutex_;
  std::map<std::string, TableName> folders_;
  std::map<std::string, TableName> names_;
};

}  // namespace tc::lake
