#pragma once

#include <absl/container/flat_hash_map.h>

#include "sources/db2/live/log_reader.h"
#include "sources/db2/live/server.h"
#include "sources/db2/replay/tables.h"

namespace tc::db2 {

/// Reads the catalog, and looks ahead in the log for DDL. It reads no part of the log twice.
class ServerCatalog final : public CatalogSource {
 public:
  /// `options` must outlive it.
  ServerCatalog(const Options& options, std::stop_token stop)
      : options_(options), stop_(std::move(stop)), server_(options, stop_) {}

  [[nodiscard]] std::optional<Reading> read(bool may_fail) override;
  [[nodiscard]] Marks look_ahead(const Definition& table, Lri from, Lri to) override;

  [[nodiscard]] Server& server() { return server_; }
  /// Not the one that the replay reads with, whose buffer is then in use.
  [[nodiscard]] LogReader& log();

 private:
  void scan(Lri from, Lri to);

  const Options& options_;
  std::stop_token stop_;
  Server server_;
  std::optional<LogReader> log_;
  absl::flat_hash_map<TableId, Marks> marks_;
  Lri scanned_;
};

}  // namespace tc::db2
