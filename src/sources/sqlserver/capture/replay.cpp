#include "sources/sqlserver/capture/replay.h"

#include <algorithm>
#include <format>

namespace tc::mssql {

void Replay::choose_tables() try {
  std::vector<std::pair<ObjectId, TablePtr>> tables;
  for (const TablePtr& table : mirror.catalog().tables()) tables.emplace_back(table->object, table);
  audience.adopt(tables);
} catch (const Malformed& fault) {
  throw Error(ErrorKind::corrupt, std::format("The source's catalog cannot be read: {}.", fault.what()),
              "Run DBCC CHECKCATALOG on the database. If that finds nothing, report this as a bug.");
}

SourceReport report_tables(Replay& replay, const TableFilter& filter) {
  std::vector<TableName> names;
  for (const TablePtr& table : replay.mirror.catalog().tables()) names.push_back(table->name());
  return {.findings = unmatched_patterns(filter, names), .tables = replay.audience.tables().reading()};
}

Error cannot_copy(const TableName& table, std::string_view why, std::string fix) {
  return {ErrorKind::needs_operator, std::format("Cannot copy {}: {}.", table.text(), why), std::move(fix)};
}

}  // namespace tc::mssql
