// A shape is JSON too. An object gives the shapes of members, with `?` after a key that is optional and `*`
// for all keys. An array holds the shape of all items. A string names a kind of value.
#include "targets/lake/iceberg/shapes.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <format>
#include <set>

#include "model/malformed.h"
#include "targets/lake/iceberg/folder.h"

namespace tc::lake {
namespace {

/// Those above are reserved.
constexpr std::uint64_t kLargestFieldId = 2'147'483'447;

constexpr std::string_view kAnyFormatShape = R"({"format-version": "int", "properties?": {"*": "text"}})";
constexpr std::string_view kMetadataShape = R"({
  "table-uuid": "text", "location": "text", "last-sequence-number": "count", "last-updated-ms": "count",
  "last-column-id": "int", "current-schema-id": "int", "default-spec-id": "int",
  "default-sort-order-id": "int", "current-snapshot-id?": "id", "next-row-id?": "count",
  "schemas": [{
    "schema-id": "int", "identifier-field-ids?": ["int"],
    "fields": [{"id": "int", "name": "text", "required": "flag", "type": "type"}]}],
  "partition-specs": [{"spec-id": "int", "fields": [{}]}],
  "sort-orders": [{"order-id": "int", "fields": [{"source-id?": "int", "source-ids?": ["int"]}]}],
  "snapshots?": [{
    "snapshot-id": "id", "parent-snapshot-id?": "id", "sequence-number?": "count", "timestamp-ms": "count",
    "manifest-list": "text", "summary?": {"*": "text"}}],
  "snapshot-log?": [{"snapshot-id": "id", "timestamp-ms": "count"}],
  "metadata-log?": [{"metadata-file": "text", "timestamp-ms": "count"}],
  "refs?": {"*": {"snapshot-id": "id", "type": "text", "min-snapshots-to-keep?": "count"}},
  "statistics?": [{"snapshot-id": "id", "statistics-path": "text"}],
  "partition-statistics?": [{"snapshot-id": "id", "statistics-path": "text"}]})";
constexpr std::string_view kStampShape = R"({
  "source": ["text"], "pipeline": "id", "epoch": "count", "era": "count", "position": "text",
  "next_seq": "count", "whole_from_seq": "count", "snapshot": "id", "sequence": "count", "schema": "int",
  "rows": "count", "generation?": "count"})";

bool is_up_to(const Json& value, std::uint64_t most) {
  return value.is_number_integer() && value.get<std::uint64_t>() <= most;
}

bool is_of_kind(const Json& value, std::string_view kind) {
  if (kind == "text") return value.is_string();
  if (kind == "flag") return value.is_boolean();
  if (kind == "int") return is_up_to(value, kLargestFieldId);
  // With room to add to it.
  if (kind == "count") return is_up_to(value, INT64_MAX / 2);
  if (kind == "id")
    return value.is_number_unsigned() ? is_up_to(value, INT64_MAX) : value.is_number_integer();
  if (!value.contains("element")) return value.is_string() || value.is_object();
  return is_of_kind(value.value("element-id", Json()), "int") && is_of_kind(value.at("element"), "type");
}

void require_member(bool holds, std::string_view key) {
  if (!holds) throw Malformed(std::format("its `{}` is missing or wrong", key));
}

void fit_shape(Json& value, const Json& shape, std::string_view key) {
  if (shape.is_string()) return require_member(is_of_kind(value, shape.get_ref<const std::string&>()), key);
  require_member(value.type() == shape.type(), key);
  if (shape.is_array() || shape.contains("*")) {
    for (Json& item : value) fit_shape(item, shape.front(), key);
    return;
  }
  for (const auto& [marked, part] : shape.get_ref<const Json::object_t&>()) {
    const std::string_view name = absl::StripSuffix(marked, "?");
    const auto found = value.find(name);
    if (found != value.end() && !found->is_null()) {
      fit_shape(*found, part, name);
    } else {
      require_member(name != marked, name);
      value.erase(name);
    }
  }
}

const Json& member_with_id(const Json& metadata, const char* list, const char* id, const char* chosen) {
  const Json& items = metadata.at(list);
  const Json& wanted = metadata.at(chosen);
  const auto found = std::ranges::find_if(items, [&](const Json& item) { return item.at(id) == wanted; });
  require_member(found != items.end(), chosen);
  return *found;
}

/// That its parts agree.
void check_references(const Json& metadata) {
  member_with_id(metadata, "partition-specs", "spec-id", "default-spec-id");
  std::set<int> ids;
  for (const Json& field :
       member_with_id(metadata, "schemas", "schema-id", "current-schema-id").at("fields")) {
    require(ids.insert(field.at("id").get<int>()).second, "two of its columns have the same id");
    if (field.at("type").contains("element")) ids.insert(field.at("type").at("element-id").get<int>());
  }
  require_member(ids.empty() || *ids.rbegin() <= metadata.at("last-column-id"), "last-column-id");
  require_member(metadata.at("format-version") == 2 || metadata.contains("next-row-id"), "next-row-id");

  const std::int64_t current = metadata.value("current-snapshot-id", -1L);
  if (current != -1) member_with_id(metadata, "snapshots", "snapshot-id", "current-snapshot-id");
  require_member(metadata.value("/refs/main/snapshot-id"_json_pointer, current) == current,
                 "current-snapshot-id");
  const std::int64_t last = metadata.at("last-sequence-number");
  for (const Json& snapshot : metadata.at("snapshots"))
    require_member(snapshot.value("sequence-number", 0L) <= last, "last-sequence-number");
}

}  // namespace

void check_metadata(Json& metadata, const std::string& location) try {
  static const Json any_format = Json::parse(kAnyFormatShape);
  static const Json shape = Json::parse(kMetadataShape);
  require(metadata.is_object(), "it is not a JSON object, or is nested too deeply");
  fit_shape(metadata, any_format, "");
  metadata.emplace("properties", Json::object());
  if (!has_known_format(metadata)) {
    metadata = {{"format-version", metadata.at("format-version")}, {"properties", metadata.at("properties")}};
    return;
  }
  fit_shape(metadata, shape, "");
  for (const char* list : {"snapshots", "snapshot-log"}) metadata.emplace(list, Json::array());
  check_references(metadata);
} catch (const Malformed& fault) {
  throw damaged_metadata(location, fault.what());
}

bool has_known_format(const Json& metadata) {
  return metadata.at("format-version") == 2 || metadata.at("format-version") == 3;
}

bool is_whole_stamp(Json& stamp) try {
  static const Json shape = Json::parse(kStampShape);
  fit_shape(stamp, shape, "");
  return true;
} catch (const Malformed&) {
  return false;
}

std::string property_of(const Json& metadata, const char* key, const char* fallback) {
  return metadata.contains("properties") ? metadata.at("properties").value(key, fallback) : fallback;
}

bool is_enabled(const Json& metadata, const char* key, bool fallback) {
  return absl::EqualsIgnoreCase(property_of(metadata, key, fallback ? "true" : "false"), "true");
}

}  // namespace tc::lake
