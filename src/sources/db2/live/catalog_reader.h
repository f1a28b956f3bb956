// Tables' definitions from SYSCAT. It waits for the outcome of DDL, so it never shows a table that an open
// transaction is altering.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "sources/db2/decode/definition.h"
#include "sources/db2/live/session.h"

namespace tc::db2 {

/// Calls throw SqlError if a lock times out.
class CatalogReader {
 public:
  /// `session` must outlive it.
  explicit CatalogReader(Session& session) : session_(session) {}

  /// Nothing if they change faster than they are read. Only what has changed since the last call is read.
  [[nodiscard]] std::optional<std::vector<Definition>> read(const TableFilter& filter);
  /// Of a table that a lock keeps as it is. Nothing if there is none.
  [[nodiscard]] std::optional<Definition> read_locked(const TableName& name);
  [[nodiscard]] std::vector<TableName> names();

 private:
  struct Entry {
    Definition definition;
    /// Changes whenever its columns do.
    std::string stamp;
  };
  using Entries = std::map<TableName, Entry>;

  /// Without their columns.
  [[nodiscard]] Entries list(std::string_view condition);
  /// `tables` are in order of name.
  void add_columns(std::span<Definition* const> tables);

  Session& session_;
  Entries known_;
};

}  // namespace tc::db2
