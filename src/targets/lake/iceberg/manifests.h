// A snapshot's files, as its manifest list and manifests give them.
#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "targets/lake/iceberg/folder.h"
#include "targets/lake/parquet/data_file.h"

namespace tc::lake {

using Json = nlohmann::json;

enum class Content : std::uint8_t { data, position_deletes, equality_deletes };

/// A live entry of a manifest, without its statistics.
struct ManifestEntry {
  /// Its name and, for a deletion vector, where in the file it starts.
  using Id = std::pair<std::string, std::uint64_t>;

  DataFile file;
  /// As deletes must spell it.
  std::string path;
  Content content = Content::data;
  bool is_parquet = true;
  /// For a deletion vector: the name of its data file, and its place in its own.
  std::string deletes_from;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  [[nodiscard]] Id id() const { return {file.name, offset}; }
};

struct Manifest {
  /// Its record in the manifest list.
  Json listing;
  std::vector<ManifestEntry> entries;
};

[[nodiscard]] std::vector<Json> read_manifest_list(const IcebergFolder& folder, const std::string& path);
[[nodiscard]] Manifest read_manifest(const IcebergFolder& folder, Json listing);

/// A snapshot in the making.
struct NewSnapshot {
  std::int64_t id = 0;
  /// Null for the first.
  Json parent_id;
  std::int64_t sequence = 0;
  std::int64_t epoch = 0;
  int format_version = 2;
  Json schema;
  int spec_id = 0;
  std::int64_t first_row_id = 0;
  /// The `data_file` of each new file, of data or of deletes.
  std::vector<Json> added;
  std::set<ManifestEntry::Id> removed;
  /// Small manifests are merged even if there are few.
  bool is_tidy = false;
};

struct ManifestList {
  std::string path;
  /// How many row ids it takes.
  std::int64_t row_ids = 0;
};

/// Keeps the parent's manifests, but for those that lose a file and those that are merged.
[[nodiscard]] ManifestList write_manifests(const IcebergFolder& folder, const std::vector<Manifest>& parent,
                                           const NewSnapshot& snapshot);
/// Whether a tidy snapshot would have fewer.
[[nodiscard]] bool can_be_merged(const std::vector<Manifest>& manifests);

}  // namespace tc::lake
