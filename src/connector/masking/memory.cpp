#include "connector/masking/memory.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

namespace tc {
namespace {

constexpr std::string_view kSeparator = "\ncolumns ";

}  // namespace

void MaskMemory::merge(MaskMemory other) {
  matched.merge(other.matched);
  last_names.merge(other.last_names);
  if (!other.bequest.partitions.empty()) bequest = std::move(other.bequest);
  ever_matched.merge(other.ever_matched);
  first_scales.merge(other.first_scales);
  suspects.merge(other.suspects);
  suspect_names.merge(other.suspect_names);
  hidden_until.merge(other.hidden_until);
  known_names.merge(other.known_names);
}

bool MaskMemory::has_rule(const std::string& pattern) const {
  return std::ranges::contains(matched | std::views::values, pattern);
}

void StoredMaskMemory::append_to(std::string& lineage) const {
  nlohmann::json json{{"table", identity},    {"columns", memory.matched},
                      {"database", database}, {"schema", name.schema},
                      {"name", name.table},   {"last_names", memory.last_names}};
  if (!memory.bequest.partitions.empty()) {
    json.update({{"partitions", memory.bequest.partitions},
                 {"names", memory.bequest.patterns},
                 {"partition_suspects", memory.bequest.suspects}});
  }
  json.update({{"ever", memory.ever_matched},
               {"scales", memory.first_scales},
               {"suspects", memory.suspects},
               {"suspect_names", memory.suspect_names},
               {"until", memory.hidden_until}});
  lineage.append(kSeparator).append(json.dump());
}

std::optional<StoredMaskMemory> StoredMaskMemory::take_from(std::string& lineage) {
  const std::size_t at = lineage.find(kSeparator);
  if (at == std::string::npos) return std::nullopt;
  const auto json = nlohmann::json::parse(lineage.substr(at + kSeparator.size()));
  lineage.resize(at);
  MaskMemory memory{.matched = json.at("columns"),
                    .last_names = json.value("last_names", MaskMemory::Patterns()),
                    .bequest = {.partitions = json.value("partitions", std::set<std::string>()),
                                .patterns = json.value("names", MaskMemory::Patterns()),
                                .suspects = json.value("partition_suspects", MaskMemory::Patterns())},
                    .ever_matched = json.value("ever", std::set<std::uint32_t>()),
                    .first_scales = json.value("scales", std::map<std::uint32_t, int>()),
                    .suspects = json.value("suspects", std::map<std::uint32_t, std::string>()),
                    .suspect_names = json.value("suspect_names", MaskMemory::Patterns()),
                    .hidden_until = json.value("until", std::map<std::uint32_t, std::string>())};
  if (!json.contains("last_names")) {
    // An older one has only the names in its patterns.
    for (const std::string& pattern : memory.matched | std::views::values)
      memory.last_names[pattern.substr(pattern.rfind('.') + 1)] = pattern;
  }
  return StoredMaskMemory{.identity = json.at("table"),
                          .database = json.value("database", ""),
                          .name = {.schema = json.value("schema", ""), .table = json.value("name", "")},
                          .memory = std::move(memory)};
}

}  // namespace tc
