#include "targets/lake/delta/metadata.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <format>
#include <set>

#include "model/malformed.h"
#include "targets/lake/damage.h"
#include "targets/lake/ids.h"

namespace tc::lake {
namespace {

constexpr const char* kMappingMode = "delta.columnMapping.mode";
constexpr const char* kPhysicalName = "delta.columnMapping.physicalName";
constexpr const char* kColumnId = "delta.columnMapping.id";
constexpr const char* kLargestId = "delta.columnMapping.maxColumnId";
constexpr const char* kAppendOnly = "delta.appendOnly";
constexpr const char* kDeletionVectors = "delta.enableDeletionVectors";

/// Each with the writer version that implied it before there were lists. We honour them while they are
/// unused.
constexpr auto kLegacyFeatures = std::to_array<std::pair<std::string_view, int>>({{"appendOnly", 2},
                                                                                  {"invariants", 2},
                                                                                  {"checkConstraints", 3},
                                                                                  {"changeDataFeed", 4},
                                                                                  {"generatedColumns", 4},
                                                                                  {"columnMapping", 5},
                                                                                  {"identityColumns", 6}});
constexpr auto kOtherFeatures =
    std::to_array<std::string_view>({"deletionVectors", "timestampNtz", "vacuumProtocolCheck"});

/// Leaves room for the columns that we add.
constexpr int kHighestColumnId = INT32_MAX / 2;

/// In lower case, as other engines take any. Empty if it is not set.
std::string setting(const Json& metadata, const std::string& name) {
  return metadata.is_null() ? "" : absl::AsciiStrToLower(metadata.at("configuration").value(name, ""));
}

int largest_id(const Json& metadata) {
  const std::string text = setting(metadata, kLargestId);
  int id = 0;
  require(text.empty() || (absl::SimpleAtoi(text, &id) && id >= 0 && id <= kHighestColumnId),
          "the largest column id is not a number");
  return id;
}

Json fields_of(const DeltaSnapshot& snapshot) {
  if (snapshot.metadata.is_null()) return Json::array();
  return std::move(
      Json::parse(snapshot.metadata.at("schemaString").get_ref<const std::string&>()).at("fields"));
}

std::string stored_name(const Json& field) {
  return field.at("metadata").value(kPhysicalName, field.at("name"));
}

std::string type_text(const Json& type) {
  if (type.is_string()) return type;
  return type.contains("elementType") ? std::format("array<{}>", type_text(type.at("elementType")))
                                      : type.dump();
}

Json field_for(const LakeColumn& column, bool is_mapped) {
  Json field{{"name", column.name},
             {"type", column.element_text()},
             {"nullable", true},
             {"metadata", Json::object()}};
  if (column.is_list)
    field["type"] = {{"type", "array"}, {"elementType", column.element_text()}, {"containsNull", true}};
  if (is_mapped) field["metadata"] = {{kColumnId, column.id}, {kPhysicalName, column.stored_name}};
  return field;
}

std::string protocol_obstacle(const Json& protocol) {
  if (protocol.at("minReaderVersion") > 3 || protocol.at("minWriterVersion") > 7)
    return "it needs a later version of the Delta protocol.";
  for (const char* list : {"writerFeatures", "readerFeatures"}) {
    for (const std::string& feature : protocol.value(list, std::vector<std::string>())) {
      if (!std::ranges::contains(kOtherFeatures, feature) &&
          !std::ranges::contains(kLegacyFeatures | std::views::keys, feature))
        return std::format("it uses the Delta feature {}, which this release cannot write.", feature);
    }
  }
  return {};
}

std::string setting_in_the_way(const Json& metadata, const Options& options) {
  for (const auto& entry : metadata.at("configuration").items()) {
    const std::string& name = entry.key();
    const std::string value = setting(metadata, name);
    const bool is_change_feed =
        name == "delta.enableChangeDataFeed" || name == "delta.enableChangeDataCapture";
    if (name.starts_with("delta.constraints.") || (is_change_feed && value == "true") ||
        (name == kAppendOnly && value == "true" && options.mode == Mode::merge) ||
        (name == kMappingMode && value != "name" && value != "none")) {
      return name;
    }
  }
  return {};
}

std::string field_obstacle(const Json& field, bool is_mapped) {
  const std::string name = field.at("name");
  const auto has = [&](const char* key) { return field.at("metadata").contains(key); };
  const Json& type = field.at("type");
  if (field.at("nullable") == false || (type.contains("containsNull") && type.at("containsNull") == false) ||
      has("delta.invariants") || has("delta.generationExpression") || has("delta.identity.start")) {
    return std::format("its column {} has a constraint, or is generated.", name);
  }
  if (is_mapped ? !has(kColumnId) || !has(kPhysicalName) : stored_name(field) != name)
    return std::format("its column {} does not fit the property {}.", name, kMappingMode);
  return {};
}

void check_field(const Json& field) {
  const auto has = [&](const char* key, Json::value_t type) {
    return field.contains(key) && field.at(key).type() == type;
  };
  require(has("name", Json::value_t::string) && field.contains("type") &&
              has("nullable", Json::value_t::boolean) && has("metadata", Json::value_t::object),
          "a column of the schema lacks a field");
  const Json id = field.at("metadata").value(kColumnId, Json(0U));
  require(id.is_number_unsigned() && id.get<std::uint64_t>() <= kHighestColumnId &&
              field.at("metadata").value(kPhysicalName, Json("")).is_string(),
          "a column's mapping has a wrong value");
}

}  // namespace

void check_metadata(const Json& metadata) {
  const Json schema = parse_bounded_json(metadata.at("schemaString").get_ref<const std::string&>());
  require(schema.contains("fields") && schema.at("fields").is_array(),
          "the schema is not a struct in JSON, or is nested too deeply");
  std::set<std::string> names;
  for (const Json& field : schema.at("fields")) {
    check_field(field);
    require(names.insert(stored_name(field)).second, "the schema has a column twice");
  }
  largest_id(metadata);
}

std::vector<LakeColumn> stored_columns(const DeltaSnapshot& snapshot) {
  std::vector<LakeColumn> columns;
  for (const Json& field : fields_of(snapshot)) {
    columns.push_back({.name = field.at("name"),
                       .stored_name = stored_name(field),
                       .id = field.at("metadata").value(kColumnId, 0)});
    columns.back().set_type(type_text(field.at("type")));
  }
  return columns;
}

void map_columns(const DeltaSnapshot& snapshot, std::span<LakeColumn> columns) {
  const bool is_mapped = setting(snapshot.metadata, kMappingMode) == "name";
  if (!is_mapped && std::ranges::none_of(columns, is_awkward, &LakeColumn::name)) return;
  const std::vector<LakeColumn> present = stored_columns(snapshot);
  auto last = is_mapped ? largest_id(snapshot.metadata) : static_cast<int>(present.size());
  for (const LakeColumn& column : present) last = std::max(last, column.id);
  for (LakeColumn& column : columns) {
    const auto found = std::ranges::find(present, column.name, &LakeColumn::name);
    const bool is_present = found != present.end() && found->type_text() == column.type_text();
    column.id = !is_present ? ++last : is_mapped ? found->id : static_cast<int>(found - present.begin()) + 1;
    column.stored_name = is_present ? found->stored_name : std::format("col-{}", column.id);
  }
}

bool has_deletion_vectors(const DeltaSnapshot& snapshot) {
  return setting(snapshot.metadata, kDeletionVectors) == "true";
}

bool is_append_only(const DeltaSnapshot& snapshot) {
  return setting(snapshot.metadata, kAppendOnly) == "true";
}

std::string delta_obstacle(const DeltaSnapshot& snapshot, const Options& options) {
  if (snapshot.version < 0) return {};
  if (snapshot.protocol.is_null() || snapshot.metadata.is_null())
    return "its log has no protocol or no metadata.";
  if (std::string obstacle = protocol_obstacle(snapshot.protocol); !obstacle.empty()) return obstacle;
  if (!snapshot.metadata.at("partitionColumns").empty()) return "it is partitioned.";
  if (const std::string name = setting_in_the_way(snapshot.metadata, options); !name.empty())
    return std::format("it has the property {}, which this release cannot honour.", name);
  const bool is_mapped = setting(snapshot.metadata, kMappingMode) == "name";
  for (const Json& field : fields_of(snapshot)) {
    if (std::string obstacle = field_obstacle(field, is_mapped); !obstacle.empty()) return obstacle;
  }
  for (const auto& [name, add] : snapshot.adds) {
    if (!is_in_folder(add))
      return std::format("it has the file {} by a path that may lead out of its folder.",
                         add.at("path").dump());
  }
  return {};
}

Json metadata_for(const DeltaSnapshot& snapshot, const TableCommit& commit, const Options& options) {
  Json metadata = snapshot.metadata;
  if (commit.keeps_rows) return metadata;
  if (metadata.is_null()) {
    metadata = {{"id", new_uuid()},
                {"format", {{"provider", "parquet"}, {"options", Json::object()}}},
                {"partitionColumns", Json::array()},
                {"configuration", Json::object()},
                {"createdTime", now_ms()}};
  }
  Json& settings = metadata["configuration"];
  if (options.mode == Mode::merge && options.compatibility != Compatibility::synapse)
    settings[kDeletionVectors] = "true";
  // Other engines then leave alone what we retain. A shorter time would let them remove files under way.
  if (options.retain_snapshots > 7 * 24h) {
    const std::string time = std::format(
        "interval {} days", std::chrono::ceil<std::chrono::days>(options.retain_snapshots).count());
    settings["delta.deletedFileRetentionDuration"] = time;
    if (options.retain_snapshots > 30 * 24h) settings["delta.logRetentionDuration"] = time;
  }
  if (std::ranges::any_of(commit.columns, [](const auto& column) { return column.id != 0; }))
    settings[kMappingMode] = "name";
  const bool is_mapped = setting(metadata, kMappingMode) == "name";

  const Json present = fields_of(snapshot);
  Json fields = commit.replaces ? Json::array() : present;
  for (std::size_t at = 0; is_mapped && at < fields.size(); ++at) {
    fields[at]["metadata"].emplace(kColumnId, at + 1);
    fields[at]["metadata"].emplace(kPhysicalName, fields[at].at("name"));
  }
  std::set<std::string> stored;
  for (const Json& field : fields) stored.insert(stored_name(field));
  for (const LakeColumn& column : commit.columns) {
    if (stored.insert(column.stored_name).second) fields.push_back(field_for(column, is_mapped));
  }
  for (std::size_t at = 0; is_mapped && at < fields.size(); ++at) {
    settings[kLargestId] =
        std::to_string(std::max(fields[at]["metadata"].value(kColumnId, 0), largest_id(metadata)));
  }
  if (fields != present || snapshot.metadata.is_null())
    metadata["schemaString"] = Json{{"type", "struct"}, {"fields", std::move(fields)}}.dump();
  return metadata;
}

Json protocol_for(const DeltaSnapshot& snapshot, const Json& metadata) {
  std::set<std::string> needed;
  if (setting(metadata, kDeletionVectors) == "true") needed.insert("deletionVectors");
  if (setting(metadata, kMappingMode) == "name") needed.insert("columnMapping");
  // Most schemas need not be parsed for this.
  const bool may_have_ntz =
      metadata.at("schemaString").get_ref<const std::string&>().contains("timestamp_ntz");
  for (const Json& field : may_have_ntz ? fields_of({.metadata = metadata}) : Json::array()) {
    if (type_text(field.at("type")).contains("timestamp_ntz")) needed.insert("timestampNtz");
  }

  Json present = snapshot.protocol.is_null() ? Json{{"minReaderVersion", 1}, {"minWriterVersion", 2}}
                                             : snapshot.protocol;
  auto writers = present.value("writerFeatures", std::set<std::string>());
  auto readers = present.value("readerFeatures", std::set<std::string>());
  const int version = present.at("minWriterVersion");
  for (const auto& [feature, since] : kLegacyFeatures) {
    if (!snapshot.protocol.is_null() && since <= version && version < 7) writers.emplace(feature);
  }
  if (present.at("minReaderVersion") == 2) readers.emplace("columnMapping");
  if (std::ranges::includes(writers, needed) && std::ranges::includes(readers, needed)) return present;
  if (writers.contains("columnMapping") || readers.contains("columnMapping")) needed.insert("columnMapping");
  writers.insert_range(needed);
  readers.insert_range(needed);
  return {{"minReaderVersion", 3},
          {"minWriterVersion", 7},
          {"readerFeatures", readers},
          {"writerFeatures", writers}};
}

}  // namespace tc::lake
