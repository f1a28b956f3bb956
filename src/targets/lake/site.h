#pragma once

#include <memory>
#include <stop_token>

#include "targets/lake/table_log.h"

namespace tc::lake {

/// A lake's storage and its catalog. Safe on any thread.
class Site {
 public:
  /// `options` must outlive the site. Only for the pipeline's owner does reading a table also mend it.
  Site(const Options& options, const std::stop_token& stop, bool is_owner = false);
  ~Site();
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;

  [[nodiscard]] ObjectStore& store() const { return *store_; }
  /// Reads a table in the configured format. The site must outlive the result.
  [[nodiscard]] std::unique_ptr<TableLog> open_log(const TableName& table) const;

 private:
  const Options& options_;
  std::unique_ptr<ObjectStore> store_;
  /// For Iceberg only.
  std::unique_ptr<Catalog> catalog_;
};

}  // namespace tc::lake
