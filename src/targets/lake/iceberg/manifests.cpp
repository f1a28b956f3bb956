#include "targets/lake/iceberg/manifests.h"

#include <absl/strings/match.h>

#include <format>
#include <ranges>

#include "model/malformed.h"
#include "targets/lake/iceberg/avro.h"
#include "targets/lake/iceberg/manifest_schemas.h"
#include "targets/lake/ids.h"

namespace tc::lake {
namespace {

/// So that losing a file costs little, however many the table has.
constexpr std::int64_t kFullManifest = 500;
constexpr std::ptrdiff_t kMostSmallManifests = 4;
constexpr std::size_t kMostManifests = 100'000;
constexpr std::int64_t kMostManifestEntries = 1'000'000;
/// Of rows, files or bytes. Any sum of such stays in range.
constexpr std::int64_t kLargestAmount = std::int64_t{1} << 42;

// An entry's status.
constexpr int kExisting = 0;
constexpr int kAdded = 1;
constexpr int kDeleted = 2;
constexpr std::array kStatusNames{"existing", "added", "deleted"};

void require_range(const Json& record, std::initializer_list<const char*> keys, std::int64_t most) {
  for (const char* key : keys) {
    const std::int64_t number = record.value(key, 0L);
    if (number < 0 || number > most) throw Malformed(std::format("a `{}` is out of range", key));
  }
}

/// Version 1 lacks some fields, which then are zero.
void check_listing(Json& listing) {
  for (const char* key : {"content", "sequence_number", "min_sequence_number"}) listing.emplace(key, 0);
  require_avro_type(manifest_list_schema(3), listing);
  require_range(listing, {"content"}, 1);
  require_range(listing,
                {"added_files_count", "existing_files_count", "added_rows_count", "existing_rows_count"},
                kLargestAmount);
  require_range(listing, {"sequence_number", "first_row_id"}, INT64_MAX / 2);
}

void check_entry(Json& entry, const Json& listing) {
  Json& file = entry["data_file"];
  if (file.is_object()) file.emplace("content", 0);
  require_avro_type(manifest_schema(3), entry);
  require_range(entry, {"status"}, kDeleted);
  require_range(file, {"content"}, std::to_underlying(Content::equality_deletes));
  require_range(file, {"record_count", "file_size_in_bytes", "content_offset", "content_size_in_bytes"},
                kLargestAmount);
  require_range(file, {"first_row_id"}, INT64_MAX / 2);
  require((file.at("content") == 0) == (listing.at("content") == 0), "it mixes data files and delete files");
  require(entry.at("status") != kExisting || entry.contains("sequence_number") ||
              listing.at("sequence_number") == 0,
          "an existing file has no sequence number");
  require(!file.contains("content_offset") ||
              (file.at("content") == Content::position_deletes && file.contains("referenced_data_file") &&
               file.contains("content_size_in_bytes")),
          "a deletion vector is described in part");
}

/// Each live entry, with all that it inherits spelled out.
void read_entries(const IcebergFolder& folder, const Json& listing,
                  const std::function<void(Json&)>& on_entry) {
  const std::string path = listing.at("manifest_path");
  std::int64_t next_row_id = listing.value("first_row_id", std::int64_t{-1});
  const std::int64_t listed =
      listing.value("added_files_count", 0L) + listing.value("existing_files_count", 0L);
  std::int64_t count = 0;
  try {
    require(listed <= kMostManifestEntries, "it lists too many files");
    read_avro(folder.read(folder.name_of(path)), manifest_schema(3), [&](Json& entry) {
      check_entry(entry, listing);
      if (entry.at("status") == kDeleted) return;
      require(++count <= kMostManifestEntries, "it lists too many files");
      entry.emplace("snapshot_id", listing.at("added_snapshot_id"));
      entry.emplace("sequence_number", listing.at("sequence_number"));
      if (entry.at("status") == kAdded) entry.emplace("file_sequence_number", listing.at("sequence_number"));
      Json& file = entry.at("data_file");
      if (next_row_id >= 0 && file.emplace("first_row_id", next_row_id).second)
        next_row_id += file.at("record_count").get<std::int64_t>();
      on_entry(entry);
    });
    // An Avro file that ends after any of its blocks looks whole.
    require(count >= listed, "it has fewer files than the manifest list says");
  } catch (const Malformed& fault) {
    throw damaged_metadata(path, fault.what());
  }
}

ManifestEntry summary_of(const IcebergFolder& folder, const Json& entry) {
  const Json& file = entry.at("data_file");
  ManifestEntry summary{.file = {.bytes = file.at("file_size_in_bytes"),
                                 .rows = file.at("record_count"),
                                 .added_at = entry.at("sequence_number")},
                        .path = file.at("file_path"),
                        .content = file.value("content", Content::data),
                        .is_parquet = absl::EqualsIgnoreCase(file.value("file_format", ""), "parquet")};
  summary.file.name = folder.name_of(summary.path);
  if (file.contains("first_row_id")) summary.file.first_row_id = file.at("first_row_id");
  if (file.contains("content_offset")) {
    summary.deletes_from = folder.name_of(file.at("referenced_data_file").get<std::string>());
    summary.offset = file.at("content_offset");
    summary.length = file.at("content_size_in_bytes");
  }
  return summary;
}

bool is_small(const Manifest& manifest, bool of_deletes) {
  return (manifest.listing.value("content", 0) != 0) == of_deletes && !manifest.entries.empty() &&
         std::ssize(manifest.entries) < kFullManifest / 2;
}

std::ptrdiff_t count_small(const std::vector<Manifest>& manifests, bool of_deletes) {
  return std::ranges::count_if(manifests, [&](const Manifest& one) { return is_small(one, of_deletes); });
}

/// Writes a snapshot's new manifests of data, or of deletes.
class ManifestWriter {
 public:
  /// All must outlive the writer.
  ManifestWriter(const IcebergFolder& folder, const NewSnapshot& snapshot, bool of_deletes,
                 std::vector<Json>& listings)
      : folder_(folder), snapshot_(snapshot), of_deletes_(of_deletes), listings_(listings) {}

  void add(const Json& entry) {
    if (!file_) open();
    file_->add(entry);
    const auto status = entry.at("status").get<std::size_t>();
    ++files_.at(status);
    rows_.at(status) += entry.at("data_file").at("record_count").get<std::int64_t>();
    if (status == kExisting) least_sequence_ = std::min(least_sequence_, entry.value("sequence_number", 0L));
    if (file_->records() == kFullManifest) close();
  }

  void close() {
    if (!file_) return;
    const std::string name = std::format("metadata/{}-m.avro", new_file_id(snapshot_.epoch));
    const std::string bytes = std::exchange(file_, nullptr)->bytes();
    folder_.write_metadata(name, bytes);
    Json listing{{"manifest_path", folder_.path_of(name)}, {"manifest_length", bytes.size()},
                 {"partition_spec_id", snapshot_.spec_id}, {"content", of_deletes_ ? 1 : 0},
                 {"sequence_number", snapshot_.sequence},  {"min_sequence_number", least_sequence_},
                 {"added_snapshot_id", snapshot_.id},      {"partitions", Json::array()}};
    for (const auto& [status, files, rows] : std::views::zip(kStatusNames, files_, rows_)) {
      listing[std::format("{}_files_count", status)] = std::exchange(files, 0);
      listing[std::format("{}_rows_count", status)] = std::exchange(rows, 0);
    }
    listings_.push_back(std::move(listing));
  }

 private:
  void open() {
    least_sequence_ = snapshot_.sequence;
    file_ = std::make_unique<AvroWriter>(
        manifest_schema(snapshot_.format_version),
        std::map<std::string, std::string>{{"schema", snapshot_.schema.dump()},
                                           {"schema-id", snapshot_.schema.at("schema-id").dump()},
                                           {"partition-spec", "[]"},
                                           {"partition-spec-id", std::to_string(snapshot_.spec_id)},
                                           {"format-version", std::to_string(snapshot_.format_version)},
                                           {"content", of_deletes_ ? "deletes" : "data"}});
  }

  const IcebergFolder& folder_;
  const NewSnapshot& snapshot_;
  bool of_deletes_;
  std::vector<Json>& listings_;
  std::unique_ptr<AvroWriter> file_;
  /// By status.
  std::array<std::int64_t, kStatusNames.size()> files_{};
  std::array<std::int64_t, kStatusNames.size()> rows_{};
  std::int64_t least_sequence_ = 0;
};

/// The entry can outlast every snapshot that has the file, so it keeps none of the file's values.
void mark_removal(Json& entry, const NewSnapshot& snapshot) {
  entry["snapshot_id"] = snapshot.id;
  for (const char* bounds : {"lower_bounds", "upper_bounds"}) entry.at("data_file").erase(bounds);
}

void list_manifests(const IcebergFolder& folder, const std::vector<Manifest>& parent,
                    const NewSnapshot& snapshot, bool of_deletes, std::vector<Json>& listings) {
  ManifestWriter writer(folder, snapshot, of_deletes, listings);
  for (const Json& file : snapshot.added) {
    if ((file.at("content") != 0) == of_deletes)
      writer.add({{"status", kAdded}, {"snapshot_id", snapshot.id}, {"data_file", file}});
  }
  const bool merges = snapshot.is_tidy || count_small(parent, of_deletes) >= kMostSmallManifests;
  const auto is_removed = [&](const ManifestEntry& entry) { return snapshot.removed.contains(entry.id()); };
  for (const Manifest& manifest : parent) {
    if (manifest.entries.empty() || (manifest.listing.value("content", 0) != 0) != of_deletes) continue;
    if (!(merges && is_small(manifest, of_deletes)) && std::ranges::none_of(manifest.entries, is_removed)) {
      listings.push_back(manifest.listing);
      continue;
    }
    auto known = manifest.entries.begin();
    read_entries(folder, manifest.listing, [&](Json& entry) {
      require(known != manifest.entries.end() && entry.at("data_file").at("file_path") == known->path,
              "it has changed since it was first read");
      const bool goes = is_removed(*known++);
      entry["status"] = goes ? kDeleted : kExisting;
      if (goes) mark_removal(entry, snapshot);
      writer.add(entry);
    });
  }
  writer.close();
}

}  // namespace

std::vector<Json> read_manifest_list(const IcebergFolder& folder, const std::string& path) try {
  std::vector<Json> listings;
  read_avro(folder.read(folder.name_of(path)), manifest_list_schema(3), [&](Json& listing) {
    check_listing(listing);
    require(listings.size() < kMostManifests, "it lists too many manifests");
    listings.push_back(std::move(listing));
  });
  return listings;
} catch (const Malformed& fault) {
  throw damaged_metadata(path, fault.what());
}

Manifest read_manifest(const IcebergFolder& folder, Json listing) {
  Manifest manifest{.listing = std::move(listing)};
  read_entries(folder, manifest.listing,
               [&](const Json& entry) { manifest.entries.push_back(summary_of(folder, entry)); });
  return manifest;
}

ManifestList write_manifests(const IcebergFolder& folder, const std::vector<Manifest>& parent,
                             const NewSnapshot& snapshot) {
  std::vector<Json> listings;
  for (const bool of_deletes : {false, true}) list_manifests(folder, parent, snapshot, of_deletes, listings);

  std::map<std::string, std::string> header{{"snapshot-id", std::to_string(snapshot.id)},
                                            {"parent-snapshot-id", snapshot.parent_id.dump()},
                                            {"sequence-number", std::to_string(snapshot.sequence)},
                                            {"format-version", std::to_string(snapshot.format_version)}};
  const bool tracks_rows = snapshot.format_version >= 3;
  if (tracks_rows) header["first-row-id"] = std::to_string(snapshot.first_row_id);
  AvroWriter file(manifest_list_schema(snapshot.format_version), std::move(header));
  std::int64_t row_ids = 0;
  for (Json& listing : listings) {
    if (tracks_rows && listing.at("content") == 0 &&
        listing.emplace("first_row_id", snapshot.first_row_id + row_ids).second) {
      row_ids += listing.value("added_rows_count", 0L) + listing.value("existing_rows_count", 0L);
    }
    file.add(listing);
  }
  const std::string name = std::format("metadata/snap-{}.avro", new_file_id(snapshot.epoch));
  folder.write_metadata(name, file.bytes());
  folder.store_held();
  return {.path = folder.path_of(name), .row_ids = row_ids};
}

bool can_be_merged(const std::vector<Manifest>& manifests) {
  return count_small(manifests, /*of_deletes=*/false) > 1 || count_small(manifests, /*of_deletes=*/true) > 1;
}

}  // namespace tc::lake
