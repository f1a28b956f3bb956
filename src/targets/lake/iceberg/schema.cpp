#include "targets/lake/iceberg/schema.h"

#include <absl/strings/str_replace.h>

#include <array>
#include <ranges>

namespace tc::lake {
namespace {

/// The types that Iceberg calls otherwise: its name, and ours.
constexpr auto kTypeNames = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"int", "integer"}, {"timestamp", "timestamp_ntz"}, {"timestamptz", "timestamp"}});

std::string our_type(const Json& type) {
  if (!type.is_string())
    return type.contains("element") ? "array<" + our_type(type.at("element")) + '>' : std::string();
  const std::string name = absl::StrReplaceAll(type.get<std::string>(), {{" ", ""}});
  const auto* found = std::ranges::find(kTypeNames, name, [](const auto& names) { return names.first; });
  return found == kTypeNames.end() ? name : std::string(found->second);
}

Json field_for(const LakeColumn& column) {
  const std::string name = column.element_text();
  const auto* found = std::ranges::find(kTypeNames, name, [](const auto& names) { return names.second; });
  Json type =
      found == kTypeNames.end() ? absl::StrReplaceAll(name, {{",", ", "}}) : std::string(found->first);
  if (column.is_list)
    type = {
        {"type", "list"}, {"element-id", column.element_id}, {"element", type}, {"element-required", false}};
  return {{"id", column.id}, {"name", column.name}, {"required", false}, {"type", std::move(type)}};
}

std::int32_t last_column_id(const Json& metadata) {
  return metadata.is_null() ? 0 : metadata.at("last-column-id").get<std::int32_t>();
}

}  // namespace

Json schema_with_id(const Json& metadata, const Json& id) {
  for (const Json& schema : metadata.at("schemas")) {
    if (schema.at("schema-id") == id) return schema;
  }
  return nullptr;
}

Json current_schema(const Json& metadata) {
  if (!metadata.contains("schemas")) return {{"type", "struct"}, {"fields", Json::array()}};
  return schema_with_id(metadata, metadata.at("current-schema-id"));
}

std::vector<LakeColumn> columns_of(const Json& schema) {
  std::vector<LakeColumn> columns;
  for (const Json& field : schema.at("fields")) {
    LakeColumn& column = columns.emplace_back(LakeColumn{.name = field.at("name"),
                                                         .stored_name = field.at("name"),
                                                         .id = field.at("id"),
                                                         .goes_by_id = true,
                                                         .is_required = field.at("required")});
    column.set_type(our_type(field.at("type")));
    if (column.is_list) column.element_id = field.at("type").at("element-id");
    if (!field.value("initial-default", Json()).is_null()) column.is_foreign = true;
  }
  return columns;
}

void assign_ids(std::span<LakeColumn> columns, const Json& metadata) {
  const std::vector<LakeColumn> present = columns_of(current_schema(metadata));
  std::int32_t last = last_column_id(metadata);
  for (LakeColumn& column : columns) {
    const auto found = std::ranges::find(present, column.name, &LakeColumn::name);
    const bool is_present = found != present.end() && found->type_text() == column.type_text();
    column.goes_by_id = true;
    column.id = is_present ? found->id : ++last;
    if (column.is_list) column.element_id = is_present ? found->element_id : ++last;
  }
}

Json evolve_schema(const Json& metadata, std::span<const LakeColumn> columns, bool replaces, Json& updates) {
  Json schema = current_schema(metadata);
  Json fields = replaces ? Json::array() : schema.at("fields");
  std::int32_t last = last_column_id(metadata);
  for (const LakeColumn& column : columns) {
    if (std::ranges::any_of(fields, [&](const Json& field) { return field.at("id") == column.id; })) continue;
    fields.push_back(field_for(column));
    last = std::max({last, column.id, column.element_id});
  }
  if (!metadata.is_null() && fields == schema.at("fields")) return schema;

  // A catalog takes an earlier schema in place of an equal one, and else gives the next id.
  int id = 0;
  for (const Json& earlier : metadata.is_null() ? Json::array() : metadata.at("schemas")) {
    if (earlier.at("fields") == fields && earlier.value("identifier-field-ids", Json()).empty()) {
      updates.push_back({{"action", "set-current-schema"}, {"schema-id", earlier.at("schema-id")}});
      return earlier;
    }
    id = std::max(id, earlier.at("schema-id").get<int>() + 1);
  }
  schema = {{"type", "struct"}, {"schema-id", id}, {"fields", std::move(fields)}};
  updates.push_back({{"action", "add-schema"}, {"schema", schema}, {"last-column-id", last}});
  updates.push_back({{"action", "set-current-schema"}, {"schema-id", -1}});
  return schema;
}

}  // namespace tc::lake
