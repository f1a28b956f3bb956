#include "targets/lake/delta/metadata.h"

#include <algorithm>
#include <array>
#include <format>
#include <set>

#include "targets/lake/ids.h"

namespace tc::lake {
namespace {

constexpr const char* kMappingMode = "delta.columnMapping.mode";
constexpr const char* kPhysicalName = "delta.columnMapping.physicalName";
constexpr const char* kLargestId = "delta.columnMapping.maxColumnId";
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

Json fields_of(const DeltaSnapshot& snapshot) {
  if (snapshot.metadata.is_null()) return Json::array();
  return Json::parse(snapshot.metadata.at("schemaString").get_ref<const std::string&>()).at("fields");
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
  if (is_mapped)
    field["metadata"] = {{"delta.columnMapping.id", column.id}, {kPhysicalName, column.stored_name}};
  return field;
}

std::string setting_in_the_way(const Json& settings, const Options& options) {
  for (const auto& [name, value] : settings.items()) {
    if (name.starts_with("delta.constraints.") || (name == "delta.enableChangeDataFeed" && value == "true") ||
        (name == "delta.appendOnly" && value == "true" && options.mode == Mode::merge) ||
        (name == kMappingMode && value == "id")) {
      return name;
    }
  }
  return {};
}

}  // namespace

std::vector<LakeColumn> stored_columns(const DeltaSnapshot& snapshot) {
  std::vector<LakeColumn> columns;
  for (const Json& field : fields_of(snapshot)) {
    columns.push_back({.name = field.at("name"),
                       .stored_name = stored_name(field),
                       .id = field.at("metadata").value("delta.columnMapping.id", 0)});
    columns.back().set_type(type_text(field.at("type")));
  }
  return columns;
}

void map_columns(const DeltaSnapshot& snapshot, std::span<LakeColumn> columns) {
  const std::vector<LakeColumn> present = stored_columns(snapshot);
  const Json settings =
      snapshot.metadata.is_null() ? Json::object() : snapshot.metadata.value("configuration", Json::object());
  const bool is_mapped = settings.value(kMappingMode, "") == "name";
  if (!is_mapped && std::ranges::none_of(columns, is_awkward, &LakeColumn::name)) return;
  auto last = is_mapped ? std::stoi(settings.value(kLargestId, "0")) : static_cast<int>(present.size());
  for (LakeColumn& column : columns) {
    const auto found = std::ranges::find(present, column.name, &LakeColumn::name);
    const bool is_present = found != present.end() && found->type_text() == column.type_text();
    column.id = !is_present ? ++last : is_mapped ? found->id : static_cast<int>(found - present.begin()) + 1;
    column.stored_name = is_present ? found->stored_name : std::format("col-{}", column.id);
  }
}

bool has_deletion_vectors(const DeltaSnapshot& snapshot) {
  return snapshot.metadata.value("configuration", Json::object()).value(kDeletionVectors, "") == "true";
}

std::string delta_obstacle(const DeltaSnapshot& snapshot, const Options& options) {
  if (snapshot.version < 0) return {};
  if (snapshot.protocol.is_null() || snapshot.metadata.is_null())
    return "its log has no protocol or no metadata.";
  if (snapshot.protocol.at("minWriterVersion") > 7) return "it needs a later version of the Delta protocol.";
  for (const Json& entry : snapshot.protocol.value("writerFeatures", Json::array())) {
    const std::string feature = entry;
    if (std::ranges::contains(kOtherFeatures, feature) ||
        std::ranges::contains(kLegacyFeatures | std::views::keys, feature))
      continue;
    return std::format("it uses the Delta feature {}, which this release cannot write.", feature);
  }
  if (!snapshot.metadata.at("partitionColumns").empty()) return "it is partitioned.";
  if (const std::string name =
          setting_in_the_way(snapshot.metadata.value("configuration", Json::object()), options);
      !name.empty()) {
    return std::format("it has the property {}, which this release cannot honour.", name);
  }
  for (const Json& field : fields_of(snapshot)) {
    const auto has = [&](const char* key) { return field.at("metadata").contains(key); };
    if (field.at("nullable") == false || has("delta.invariants") || has("delta.generationExpression") ||
        has("delta.identity.start")) {
      return std::format("its column {} has a constraint, or is generated.",
                         field.at("name").get<std::string>());
    }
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
  const bool is_mapped = settings.contains(kMappingMode) && settings.at(kMappingMode) == "name";

  const Json present = fields_of(snapshot);
  Json fields = commit.replaces ? Json::array() : present;
  for (std::size_t at = 0; is_mapped && at < fields.size(); ++at) {
    fields[at]["metadata"].emplace("delta.columnMapping.id", at + 1);
    fields[at]["metadata"].emplace(kPhysicalName, fields[at].at("name"));
  }
  for (const LakeColumn& column : commit.columns) {
    if (std::ranges::any_of(fields,
                            [&](const Json& field) { return stored_name(field) == column.stored_name; }))
      continue;
    fields.push_back(field_for(column, is_mapped));
  }
  for (std::size_t at = 0; is_mapped && at < fields.size(); ++at) {
    settings[kLargestId] = std::to_string(std::max(fields[at]["metadata"].value("delta.columnMapping.id", 0),
                                                   std::stoi(settings.value(kLargestId, "0"))));
  }
  if (fields != present)
    metadata["schemaString"] = Json{{"type", "struct"}, {"fields", std::move(fields)}}.dump();
  return metadata;
}

Json protocol_for(const DeltaSnapshot& snapshot, const Json& metadata) {
  const Json& settings = metadata.at("configuration");
  const auto is_set = [&](const char* name, const char* value) {
    return settings.contains(name) && settings.at(name) == value;
  };
  std::set<std::string> needed;
  if (is_set(kDeletionVectors, "true")) needed.insert("deletionVectors");
  if (is_set(kMappingMode, "name")) needed.insert("columnMapping");
  for (const Json& field : fields_of({.metadata = metadata})) {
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
  if (std::ranges::includes(writers, needed)) return present;
  if (writers.contains("columnMapping")) needed.insert("columnMapping");
  writers.insert_range(needed);
  readers.insert_range(needed);
  return {{"minReaderVersion", 3},
          {"minWriterVersion", 7},
          {"readerFeatures", readers},
          {"writerFeatures", writers}};
}

}  // namespace tc::lake
