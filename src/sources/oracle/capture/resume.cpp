#include "sources/oracle/capture/resume.h"

#include <format>

#include "connector/resume_json.h"

namespace tc::oracle {
namespace {

/// Also covers the tables' lineages.
constexpr std::string_view kResumeFormat = "oracle/1";

}  // namespace

Resume Resume::parse(const std::string& text, bool is_of_files, const DatabaseFacts& facts) {
  const nlohmann::json json = resume_json(text, kResumeFormat);
  if (json.contains("files") != is_of_files)
    throw OtherSource(
        std::format("The pipeline was started from {}.", is_of_files ? "source.url" : "source.files"));
  Resume resume{.database_id = json.at("database"),
                .resetlogs_id = json.at("resetlogs"),
                .container_id = json.at("container")};
  if ((facts.database_id != 0 && facts.database_id != resume.database_id) ||
      facts.container_id != resume.container_id)
    throw OtherSource(
        "The source is another database than the one that the pipeline was started from, or a pluggable one "
        "that has been flashed back or recovered since.");
  if (facts.resetlogs_id != 0 && facts.resetlogs_id != resume.resetlogs_id) {
    const std::string cause =
        "The source has been opened with RESETLOGS since the checkpoint, as after a restore, a flashback or "
        "a failover.";
    // Without its id, that cannot be told from another database.
    if (facts.database_id == 0) throw OtherSource(cause);
    throw Gap(cause);
  }
  for (const auto& place : json.at("places")) {
    resume.places.push_back({.log_scn = place.at(3),
                             .prior_checksum = place.at(4),
                             .thread = place.at(0),
                             .sequence = place.at(1),
                             .block = place.at(2)});
  }
  for (const auto& place : json.value("unread", nlohmann::json::array()))
    resume.unread.push_back({.thread = place.at(0), .sequence = place.at(1), .block = place.at(2)});
  if (is_of_files) {
    const auto& files = json.at("files");
    resume.files = {.dictionary_scn = files.at("dictionary"),
                    .origin = files.at("origin"),
                    .differences = files.at("differences"),
                    .empty_tables = files.at("empty")};
    if (files.contains("loads")) resume.files->unknown_loads = files.at("loads").get<std::set<ObjectId>>();
  }
  return resume;
}

std::string Resume::text() const {
  nlohmann::json json{{"format", kResumeFormat},
                      {"database", database_id},
                      {"resetlogs", resetlogs_id},
                      {"container", container_id},
                      {"places", nlohmann::json::array()}};
  for (const Place& place : places)
    json["places"].push_back(
        {place.thread, place.sequence, place.block, place.log_scn, place.prior_checksum});
  for (const Place& place : unread) json["unread"].push_back({place.thread, place.sequence, place.block});
  if (files) {
    json["files"] = {{"dictionary", files->dictionary_scn},
                     {"origin", files->origin},
                     {"differences", files->differences},
                     {"empty", files->empty_tables}};
    if (files->unknown_loads) json["files"]["loads"] = *files->unknown_loads;
  }
  return json.dump();
}

std::uint64_t Resume::move_to(std::string_view cursor) {
  const auto version = from_bytes<std::uint64_t>(cursor);
  places.clear();
  unread.clear();
  cursor.remove_prefix(sizeof version);
  for (const std::size_t half = cursor.size() / 2; !cursor.empty(); cursor.remove_prefix(sizeof(Place)))
    (cursor.size() > half ? places : unread).push_back(from_bytes<Place>(cursor));
  return version;
}

}  // namespace tc::oracle
