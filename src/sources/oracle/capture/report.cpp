#include "sources/oracle/capture/report.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "sources/oracle/replay/replayer.h"

namespace tc::oracle {

SourceReport report_tables(const Catalog& catalog, const TableFilter& filter) {
  std::vector<TableName> names;
  for (const SysRow* tab : catalog.dictionary().all(Sys::tab)) {
    if (auto name = chosen_name(catalog.dictionary(), static_cast<ObjectId>((*tab)[field::tab::object]), {}))
      names.push_back(std::move(*name));
  }
  SourceReport report{.findings = unmatched_patterns(filter, names), .tables = reading_of(catalog)};
  const auto warn = [&](std::string cause, std::string fix) {
    report.findings.push_back({.cause = std::move(cause), .fix = std::move(fix), .is_warning = true});
  };
  if (!catalog.can_follow())
    warn(std::string(kCannotFollow), "Write the dictionary with `twincommit dictionary`.");
  const auto is_large = [](const StoredColumn& column) {
    return column.is_lob || column.type.id == TypeId::long_text || column.type.id == TypeId::long_raw;
  };
  for (const TablePtr& table : catalog.tables() | std::views::values) {
    if (catalog.problem(*table)) continue;
    const std::string name = table->name().text();
    if (const std::optional<Finding>& lack = table->lacks_logging) warn(lack->cause, lack->full_fix());
    if (table->schema->key.empty() && std::ranges::any_of(table->columns, is_large))
      warn(std::format(
               "{} has a LOB or LONG column and no key, so an update or a delete can take a new copy.", name),
           "Give it a primary key.");
    if (table->is_index_organized)
      warn(std::format("{} is index-organized, so some updates take a new copy.", name),
           "If it is large and often updated, leave it out with source.exclude.");
  }
  return report;
}

}  // namespace tc::oracle
