#include "sources/db2/replay/lineage.h"

#include <nlohmann/json.hpp>

namespace tc::db2 {

std::optional<Lineage> Lineage::parse(const TableName& name, const std::string& text) {
  const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json.contains("parts")) return std::nullopt;
  Lineage lineage{
      .definition = {.name = name,
                     .id = json.at("id"),
                     .created = json.at("created"),
                     .parts = json.at("parts"),
                     .is_captured = json.at("captured"),
                     .is_column_organized = json.at("by_column"),
                     .key_created = json.at("key_created")},
      .column_ids = {.ids = json.at("ids"), .last = json.at("last_id"), .generation = json.at("generation")},
      .valid_from = {.lfs = json.at("from").at(0), .lsn = json.at("from").at(1)}};
  const std::string change_time = json.value("change_time", "");
  for (const auto& entry : json.at("columns")) {
    lineage.definition.columns.push_back({.name = entry.at(0),
                                          .type = entry.at(1),
                                          .length = entry.at(2),
                                          .scale = entry.at(3),
                                          .is_nullable = entry.at(4),
                                          .code_page = entry.at(5),
                                          .key_place = entry.at(6),
                                          .is_logged = entry.at(7),
                                          .is_change_time = entry.at(0) == change_time});
    if (entry.size() > 8) lineage.definition.columns.back().implicit_value = entry.at(8).get<std::string>();
  }
  return lineage;
}

std::string Lineage::text() const {
  nlohmann::json columns = nlohmann::json::array();
  // A table has at most one.
  std::string change_time;
  for (const ColumnDefinition& column : definition.columns) {
    if (column.is_change_time) change_time = column.name;
    columns.push_back({column.name, column.type, column.length, column.scale, column.is_nullable,
                       column.code_page, column.key_place, column.is_logged});
    if (column.implicit_value) columns.back().push_back(*column.implicit_value);
  }
  return nlohmann::json{{"id", definition.id},
                        {"created", definition.created},
                        {"parts", definition.parts},
                        {"captured", definition.is_captured},
                        {"by_column", definition.is_column_organized},
                        {"key_created", definition.key_created},
                        {"change_time", change_time},
                        {"ids", column_ids.ids},
                        {"last_id", column_ids.last},
                        {"generation", column_ids.generation},
                        {"from", {valid_from.lfs, valid_from.lsn}},
                        {"columns", std::move(columns)}}
      .dump();
}

}  // namespace tc::db2
