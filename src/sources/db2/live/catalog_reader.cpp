#include "sources/db2/live/catalog_reader.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <format>
#include <ranges>

namespace tc::db2 {
namespace {

/// No user can make a schema whose name starts with SYS.
constexpr std::string_view kUsersTables = "T.TYPE = 'T' AND T.TABSCHEMA NOT LIKE 'SYS%'";
constexpr std::string_view kCommitted = "FOR READ ONLY WITH CS WAIT FOR OUTCOME";
constexpr std::size_t kTablesAtOnce = 200;

/// A partitioned table's own are negative.
TableId id_in(const std::string& space, const std::string& table) {
  return table_id(static_cast<std::uint16_t>(number_in(space)), static_cast<std::uint16_t>(number_in(table)));
}

ColumnDefinition column_in(const Session::Texts& row) {
  const bool is_keyed = !row[8].empty() && row[9] != "N";
  return {.name = row[2],
          .type = row[3],
          .length = static_cast<std::uint32_t>(number_in(row[4])),
          .scale = static_cast<int>(number_in(row[5])),
          .is_nullable = row[6] == "Y",
          .code_page = static_cast<std::uint16_t>(number_in(row[7])),
          .key_place = is_keyed ? static_cast<int>(number_in(row[8])) : 0,
          .is_logged = row[10] != "N",
          .is_change_time = row[12] == "Y",
          .implicit_value = row[11].empty() ? std::nullopt : std::optional(row[11])};
}

}  // namespace

CatalogReader::Entries CatalogReader::list(std::string_view condition) {
  const std::string sql = std::format(
      "SELECT T.TABSCHEMA, T.TABNAME, T.TBSPACEID, T.TABLEID, VARCHAR(T.CREATE_TIME), T.DATACAPTURE, {}, "
      "P.TBSPACEID, P.PARTITIONOBJECTID, P.STATUS, "
      "VARCHAR(T.ALTER_TIME), VARCHAR(T.INVALIDATE_TIME), T.COLCOUNT, T.KEYCOLUMNS, "
      "(SELECT VARCHAR(MAX(I.CREATE_TIME)) FROM SYSCAT.INDEXES I WHERE I.TABSCHEMA = T.TABSCHEMA AND "
      "I.TABNAME = T.TABNAME AND I.UNIQUERULE = 'P') FROM SYSCAT.TABLES T "
      "LEFT JOIN SYSCAT.DATAPARTITIONS P ON T.TBSPACEID < 0 AND P.TABSCHEMA = T.TABSCHEMA AND "
      "P.TABNAME = T.TABNAME WHERE {}{} {}",
      session_.is_at_least(10, 5) ? "T.TABLEORG" : "'R'", kUsersTables, condition, kCommitted);
  Entries entries;
  for (const Session::Texts& row : session_.rows(sql, 15)) {
    const TableName name{.schema = row[0], .table = row[1]};
    const auto [found, is_new] = entries.try_emplace(name);
    Definition& table = found->second.definition;
    if (is_new) {
      table = {.name = name,
               .id = id_in(row[2], row[3]),
               .created = row[4],
               .is_captured = row[5] == "Y" || row[5] == "L",
               .is_column_organized = row[6] == "C",
               .key_created = row[14]};
      found->second.stamp =
          absl::StrJoin({row[2], row[3], row[4], row[10], row[11], row[12], row[13], row[14]}, " ");
    }
    if (!row[2].starts_with('-')) table.parts = {table.id};
    // One with a status is being attached or detached, and queries do not see its rows.
    if (!row[8].empty() && row[9].empty()) table.parts.push_back(id_in(row[7], row[8]));
  }
  for (Entry& entry : entries | std::views::values) std::ranges::sort(entry.definition.parts);
  return entries;
}

void CatalogReader::add_columns(std::span<Definition* const> tables) {
  const auto in_one_schema = [](const Definition* a, const Definition* b) {
    return a->name.schema == b->name.schema;
  };
  for (const auto schema : tables | std::views::chunk_by(in_one_schema)) {
    for (const auto some : schema | std::views::chunk(kTablesAtOnce)) {
      std::map<std::string, Definition*> by_name;
      std::vector<std::string> names;
      for (Definition* table : some) {
        by_name[table->name.table] = table;
        names.push_back(sql_text(table->name.table));
      }
      const std::string sql = std::format(
          "SELECT C.TABNAME, C.COLNO, C.COLNAME, COALESCE(D.SOURCENAME, C.TYPENAME), "
          "COALESCE(D.LENGTH, C.LENGTH), COALESCE(D.SCALE, C.SCALE), C.NULLS, COALESCE(D.CODEPAGE, "
          "C.CODEPAGE), "
          "C.KEYSEQ, K.ENFORCED, C.LOGGED, C.IMPLICITVALUE, C.ROWCHANGETIMESTAMP FROM SYSCAT.COLUMNS C "
          "LEFT JOIN SYSCAT.DATATYPES D ON D.TYPESCHEMA = C.TYPESCHEMA AND D.TYPENAME = C.TYPENAME AND "
          "D.METATYPE = 'T' AND D.TYPEMODULENAME IS NULL "
          "LEFT JOIN SYSCAT.TABCONST K ON K.TABSCHEMA = C.TABSCHEMA AND K.TABNAME = C.TABNAME AND K.TYPE = "
          "'P' "
          "WHERE C.TABSCHEMA = {} AND C.TABNAME IN ({}) ORDER BY C.TABNAME, C.COLNO {}",
          sql_text(some.front()->name.schema), absl::StrJoin(names, ", "), kCommitted);
      for (const Session::Texts& row : session_.rows(sql, 13)) {
        // Under some collations, other names are equal to those asked for.
        if (const auto found = by_name.find(row[0]); found != by_name.end())
          found->second->columns.push_back(column_in(row));
      }
    }
  }
}

std::optional<std::vector<Definition>> CatalogReader::read(const TableFilter& filter) {
  // Columns count only once a later list shows that their table has not changed since the one before.
  Entries unproven;
  for (int attempt = 0; attempt < 5; ++attempt) {
    Entries entries = list("");
    std::erase_if(entries, [&](const auto& entry) {
      return !filter.includes(entry.first) || filter.excludes(entry.first);
    });
    std::vector<Definition*> changed;
    for (auto& [name, entry] : entries) {
      const Entries& earlier = attempt == 0 ? known_ : unproven;
      const auto found = earlier.find(name);
      if (found != earlier.end() && found->second.stamp == entry.stamp)
        entry.definition.columns = found->second.definition.columns;
      if (entry.definition.columns.empty()) changed.push_back(&entry.definition);
    }
    if (changed.empty()) {
      known_ = std::move(entries);
      return known_ | std::views::values | std::views::transform(&Entry::definition) |
             std::ranges::to<std::vector>();
    }
    add_columns(changed);
    unproven = std::move(entries);
  }
  return std::nullopt;
}

std::optional<Definition> CatalogReader::read_locked(const TableName& name) {
  Entries entries = list(
      std::format(" AND T.TABSCHEMA = {} AND T.TABNAME = {}", sql_text(name.schema), sql_text(name.table)));
  const auto found = entries.find(name);
  if (found == entries.end()) return std::nullopt;
  add_columns(std::array{&found->second.definition});
  return std::move(found->second.definition);
}

std::vector<TableName> CatalogReader::names() {
  std::vector<TableName> found;
  const std::string sql =
      std::format("SELECT T.TABSCHEMA, T.TABNAME FROM SYSCAT.TABLES T WHERE {} WITH UR", kUsersTables);
  for (const Session::Texts& row : session_.rows(sql, 2))
    found.push_back({.schema = row[0], .table = row[1]});
  return found;
}

}  // namespace tc::db2
