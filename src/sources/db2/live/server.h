// All that is asked of a server in SQL. It creates nothing there.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "connector/source.h"
#include "sources/db2/decode/table.h"
#include "sources/db2/options.h"

namespace tc::db2 {

/// One connection. Use from one thread at a time, which can be another for each call. Calls throw Stopped
/// once `stop` is triggered.
class Server {
 public:
  /// `options` must outlive it. Throws an Error that says what is missing if it is not Db2 LUW 10.1 or later.
  Server(const Options& options, std::stop_token stop);
  ~Server();

  /// Differs for another database, also for one that was made under the same name.
  [[nodiscard]] const std::string& identity() const;
  /// The committed tables that source.tables chooses, as of one moment each. Nothing while an open
  /// transaction's DDL keeps the catalog locked. It is asked every few seconds, and is cheap while nothing
  /// changes.
  [[nodiscard]] std::optional<std::vector<Definition>> catalog();
  /// Of all users' tables, chosen or not.
  [[nodiscard]] std::vector<TableName> table_names();

  /// Takes a share lock, and returns the table as it is under that. Throws `transient` if the lock is not to
  /// be had within seconds, if the table is gone, or while a LOAD runs.
  [[nodiscard]] Definition lock(const TableName& table);
  void unlock();
  /// All committed rows, with the cells that the log would give. It keeps no writer waiting.
  void scan(const Table& table, const RowSink& sink);

  /// Settings and authority, and whether each of `tables` can be read. The tables' own problems are left out.
  [[nodiscard]] Findings check(std::span<const TablePtr> tables);
  /// Runs a statement of a Finding.
  void execute(const std::string& statement);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tc::db2
