#include "targets/lake/iceberg/schema.h"

#include <absl/strings/str_replace.h>

#include <array>
#include <ranges>
#include <set>

namespace tc::lake {
namespace {

/// The types that Iceberg calls otherwise: its name, and ours.
constexpr auto kTypeNames = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"int", "integer"}, {"timestamp", "timestamp_ntz"}, {"timestamptz", "timestamp"}});

std::string our_type(const Json& type) {
  if (!type.is_string())
    return type.contains("element") ? "array<" + our_type(type.at("element")) + '>' : std::string();
  const std::string name = absl::StrReplaceAll(type.get<std::string>(), {{" ", ""}});
  if (name.contains('<')) return {};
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
  return metadata.is_null() ? 0 : metadata.value("last-column-id", 0);
}

bool has_field(const Json& fields, const Json& id) {
  return std::ranges::any_of(fields, [&](const Json& field) { return field.at("id") == id; });
}

/// Iceberg's own library cannot load a table that is sorted by a column which it lacks.
void drop_stale_order(const Json& metadata, const Json& fields, Json& updates) {
  bool is_stale = false;
  bool has_unsorted = false;
  for (const Json& order : metadata.at("sort-orders")) {
    has_unsorted = has_unsorted || order.at("order-id") == 0;
    if (order.at("order-id") != metadata.at("default-sort-order-id")) continue;
    for (const Json& key : order.at("fields")) {
      for (const Json& id : key.value("source-ids", Json::array({key.value("source-id", Json())})))
        is_stale = is_stale || !has_field(fields, id);
    }
  }
  if (!is_stale) return;
  if (!has_unsorted)
    updates.push_back(
        {{"action", "add-sort-order"}, {"sort-order", {{"order-id", 0}, {"fields", Json::array()}}}});
  updates.push_back({{"action", "set-default-sort-order"}, {"sort-order-id", 0}});
}

/// A catalog takes an earlier schema in place of an equal one, and else gives the next id.
Json make_current(const Json& metadata, const Json& fields, const Json& identifiers, std::int32_t last,
                  Json& updates) {
  int id = 0;
  for (const Json& earlier : metadata.is_null() ? Json::array() : metadata.at("schemas")) {
    if (earlier.at("fields") == fields &&
        std::ranges::is_permutation(earlier.value("identifier-field-ids", Json::array()), identifiers)) {
      updates.push_back({{"action", "set-current-schema"}, {"schema-id", earlier.at("schema-id")}});
      return earlier;
    }
    id = std::max(id, earlier.at("schema-id").get<int>() + 1);
  }
  Json schema{{"type", "struct"}, {"schema-id", id}, {"fields", fields}};
  if (!identifiers.empty()) schema["identifier-field-ids"] = identifiers;
  updates.push_back({{"action", "add-schema"}, {"schema", schema}, {"last-column-id", last}});
  updates.push_back({{"action", "set-current-schema"}, {"schema-id", -1}});
  return schema;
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
  std::set<std::int32_t> ids;
  for (const Json& field : fields) ids.insert(field.at("id").get<std::int32_t>());
  for (const LakeColumn& column : columns) {
    if (!ids.insert(column.id).second) continue;
    fields.push_back(field_for(column));
    last = std::max({last, column.id, column.element_id});
  }
  if (!metadata.is_null() && fields == schema.at("fields")) return schema;

  // Identifiers must be required columns, which ours are not.
  const Json identifiers = replaces ? Json::array() : schema.value("identifier-field-ids", Json::array());
  schema = make_current(metadata, fields, identifiers, last, updates);
  if (replaces && !metadata.is_null()) drop_stale_order(metadata, fields, updates);
  return schema;
}

}  // namespace tc::lake
