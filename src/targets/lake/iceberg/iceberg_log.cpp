// Each commit of ours sets a table property to our stamp and its snapshot. That outlasts other engines'
// rewrites and expiry, and a rollback shows because it does not take the property back.
#include <format>
#include <ranges>

#include "io/log.h"
#include "targets/lake/damage.h"
#include "targets/lake/iceberg/catalog/catalog.h"
#include "targets/lake/iceberg/deletes.h"
#include "targets/lake/iceberg/history.h"
#include "targets/lake/iceberg/metrics.h"
#include "targets/lake/iceberg/schema.h"
#include "targets/lake/iceberg/shapes.h"
#include "targets/lake/ids.h"

namespace tc::lake {
namespace {

constexpr const char* kPosition = "twincommit.position";
constexpr const char* kStamp = "twincommit.stamp";
constexpr const char* kRemovesMetadata = "write.metadata.delete-after-commit.enabled";
/// If a table is renamed in the catalog, this keeps its folder from going to the next one of its name.
constexpr const char* kCommittedFile = "metadata/_committed";
constexpr int kStampVersion = 1;
constexpr std::int64_t kMostCommitsUntilExpiry = 2000;

/// The updates that make a table, but for its schema and its first snapshot.
std::vector<Json> creation(const IcebergFolder& folder) {
  return {{{"action", "add-spec"}, {"spec", {{"spec-id", 0}, {"fields", Json::array()}}}},
          {{"action", "set-default-spec"}, {"spec-id", -1}},
          {{"action", "add-sort-order"}, {"sort-order", {{"order-id", 0}, {"fields", Json::array()}}}},
          {{"action", "set-default-sort-order"}, {"sort-order-id", -1}},
          {{"action", "set-location"}, {"location", folder.location()}}};
}

const char* operation_of(const TableCommit& commit, bool removes) {
  if (commit.keeps_rows) return "replace";
  if (!removes) return "append";
  return commit.added.empty() ? "delete" : "overwrite";
}

std::optional<Stamp> stamp_in(Json& json) try {
  if (!is_whole_stamp(json) || json["version"] != kStampVersion) return std::nullopt;
  return Stamp{.pipeline = json.at("pipeline"),
               .epoch = json.at("epoch"),
               .era = json.at("era"),
               .position = Position::parse(json.at("position").get<std::string>()),
               .next_seq = json.at("next_seq"),
               .whole_from_seq = json.at("whole_from_seq"),
               .generation = json.value("generation", std::int64_t{0})};
} catch (const Error&) {
  return std::nullopt;
}

class IcebergLog final : public VersionedLog {
 public:
  IcebergLog(ObjectStore& store, const Options& options, Catalog& catalog, TableName table)
      : VersionedLog(store, options.table_folder(table)),
        options_(options),
        catalog_(catalog),
        table_(std::move(table)) {
    try {
      refresh();
    } catch (const TableError& error) {
      obstacle_ = std::format("{} {}", error.what(), error.fix());
    } catch (const StrayFile& error) {
      obstacle_ = error.what();
    }
    expired_at_ = number("last-sequence-number");
  }

  [[nodiscard]] std::vector<LakeColumn> columns() const override {
    return columns_of(current_schema(base_.metadata));
  }

  [[nodiscard]] std::string obstacle() const override { return obstacle_; }

  [[nodiscard]] roaring::Roaring deleted_rows(const std::string& file) const override {
    roaring::Roaring rows = deletes_.rows(place(), file);
    if (!rows.isEmpty()) expect_rows(file, std::uint64_t{rows.maximum()} + 1);
    return rows;
  }

  [[nodiscard]] std::uint64_t deleted_count(const std::string& file) const override {
    const std::uint64_t count = deletes_.count(place(), file);
    expect_rows(file, count);
    return count;
  }

  void bind(std::span<LakeColumn> columns) const override { assign_ids(columns, base_.metadata); }

  [[nodiscard]] std::string new_file_name(const Stamp& to) const override {
    return std::format("data/{}.parquet", new_file_id(to.epoch));
  }

  // Each commit writes the list of all snapshots.
  [[nodiscard]] bool next_commit_is_large() const override {
    return number("last-sequence-number") > kLongHistory;
  }
  [[nodiscard]] bool tracks_rows() const override { return format_version() >= 3; }
  [[nodiscard]] bool needs_touch() const override {
    return can_be_merged(manifests_) || !current_.contains("/summary/twincommit.position"_json_pointer);
  }
  [[nodiscard]] bool is_overgrown() const override {
    return number("last-sequence-number") - expired_at_ > kMostCommitsUntilExpiry;
  }
  [[nodiscard]] std::vector<std::string> subfolders() const override { return {"data/", "metadata/"}; }

  std::function<FileUses()> expire(std::int64_t cutoff_ms) override {
    TableVersion version = catalog_.load_whole(table_);
    expired_at_ = number("last-sequence-number");
    if (version.location != base_.location) throw conflict();
    const std::vector<std::string> before = manifest_lists(version.metadata);
    FileUses uses{.expired = statistics_files(version.metadata)};
    const std::set<std::int64_t> ids = expired_snapshots(version.metadata, cutoff_ms);
    if (!ids.empty() && is_enabled(base_.metadata, "gc.enabled", true)) {
      Json updates = Json::array();
      // Older catalogs take one at a time.
      for (const std::int64_t id : ids)
        updates.push_back({{"action", "remove-snapshots"}, {"snapshot-ids", Json::array({id})}});
      std::optional<TableVersion> next = catalog_.commit(table_, base_, updates);
      if (!next) throw conflict();
      version = std::move(*next);
    }

    uses.needed = statistics_files(version.metadata);
    uses.needed.insert(place().find_name(version.location).value_or(""));
    for (const Json& past : version.metadata.value("metadata-log", Json::array()))
      uses.needed.insert(place().find_name(past.at("metadata-file").get<std::string>()).value_or(""));
    const std::vector<std::string> retained = manifest_lists(version.metadata);
    adopt(std::move(version));
    const std::int64_t kept_from =
        is_enabled(base_.metadata, kRemovesMetadata, false) ? version_in(base_.location) : 0;
    return [folder = place(), before, retained, kept_from, uses]() mutable {
      add_files_under(folder, retained, uses.needed);
      uses.expired.insert(uses.needed.begin(), uses.needed.end());
      add_files_under(folder, before, uses.expired);
      // A kill can come between a commit and its removal of the oldest metadata.
      for (const std::string& name : folder.store.list(folder.key + "metadata/")) {
        if (version_in(name) >= 0 && version_in(name) < kept_from) uses.expired.insert("metadata/" + name);
      }
      return uses;
    };
  }

 private:
  [[nodiscard]] IcebergFolder place() const { return {.store = store_, .options = options_, .key = folder_}; }

  /// Unlike `place`, it must not outlive the call, or go to another thread.
  [[nodiscard]] IcebergFolder manifest_place() const {
    return {.store = store_, .options = options_, .key = folder_, .held = &written_};
  }

  [[nodiscard]] std::int64_t number(const char* key) const {
    return base_.metadata.contains(key) ? base_.metadata.at(key).get<std::int64_t>() : 0;
  }

  [[nodiscard]] std::string property(const char* key) const { return property_of(base_.metadata, key); }

  /// A file with as many deletes as rows is dropped, so deletes of rows that it lacks could lose others.
  void expect_rows(const std::string& file, std::uint64_t least) const {
    if (const auto found = files_.find(file); found != files_.end() && found->second.rows < least) {
      throw damaged_metadata(current_.at("manifest-list").get<std::string>(),
                             std::format("it leads to deletes of rows that {} does not have", file));
    }
  }

  /// Other engines write them. Each goes with its snapshot.
  [[nodiscard]] std::set<std::string> statistics_files(const Json& metadata) const {
    std::set<std::string> names;
    for (const char* list : {"statistics", "partition-statistics"}) {
      for (const Json& file : metadata.value(list, Json::array()))
        names.insert(place().find_name(file.at("statistics-path").get<std::string>()).value_or(""));
    }
    return names;
  }

  [[nodiscard]] int format_version() const {
    return std::max(options_.format_version, static_cast<int>(number("format-version")));
  }

  static std::vector<std::string> manifest_lists(const Json& metadata) {
    std::vector<std::string> paths;
    for (const Json& snapshot : metadata.at("snapshots")) paths.push_back(snapshot.at("manifest-list"));
    return paths;
  }

  void refresh() override {
    for (std::string missing;;) {
      try {
        TableVersion version = catalog_.load(table_, base_.location);
        if (version.location.empty() || version.location != base_.location) adopt(std::move(version));
        return;
      } catch (const MissingFile& error) {
        // The second time, no later commit has done without it.
        if (std::exchange(missing, error.what()) == error.what())
          throw Error(ErrorKind::corrupt, error.what(), error.fix());
      }
    }
  }

  void adopt(TableVersion version) {
    // Its location is set last, so that a version that was read in part is read again.
    base_ = {.metadata = std::move(version.metadata)};
    obstacle_ = version.location.empty() ? strangers_files() : find_folder();
    const std::vector<const Json*> line = ancestry(base_.metadata);
    current_ = line.empty() ? Json() : *line.front();
    try {
      read_files(obstacle_.empty() && !line.empty()
                     ? read_manifest_list(manifest_place(), current_.at("manifest-list"))
                     : std::vector<Json>());
    } catch (const StrayFile& error) {
      obstacle_ = error.what();
    }
    read_stamp();
    if (obstacle_.empty() && is_unwritten() && files_.empty()) obstacle_ = other_holder();
    if (base_.metadata.is_object()) {
      for (const char* large : {"snapshots", "snapshot-log", "metadata-log"}) base_.metadata.erase(large);
    }
    base_.location = std::move(version.location);
  }

  /// A table that was made with another's properties has a stamp too.
  [[nodiscard]] bool is_unwritten() const { return !stamp_ || number("last-sequence-number") == 0; }

  /// For a table that we have yet to write. Returns the obstacle.
  [[nodiscard]] std::string other_holder() const {
    if (base_.metadata.is_object() && store_.exists(folder_ + kCommittedFile))
      return "that folder holds the files of another table, which may have been renamed.";
    if (!place().is_claimed_against(table_)) return {};
    return std::format("another pipeline or table has claimed that folder, in {}.", kClaimFile);
  }

  void claim_folder() override {
    if (!obstacle_.empty() || !is_unwritten() || place().claim(table_)) return;
    throw Error(ErrorKind::transient, std::format("Another pipeline or table has just claimed {}.", url()),
                "Give each a folder of its own.");
  }

  /// A first copy that was cut short leaves files of ours, perhaps a catalog's first metadata, and no table.
  [[nodiscard]] std::string strangers_files() const {
    for (std::vector<std::string> left{""}; !left.empty();) {
      const std::string subfolder = std::move(left.back());
      left.pop_back();
      for (const std::string& name : store_.list(folder_ + subfolder)) {
        const bool is_subfolder = name == "data/" || name == "metadata/";
        if (is_subfolder && subfolder.empty()) left.push_back(name);
        if (!is_subfolder && !epoch_of_file(name) && subfolder + name != kClaimFile &&
            !(subfolder == "metadata/" && name.starts_with("00000-")))
          return "that folder holds files, and the catalog has no such Iceberg table.";
      }
    }
    return {};
  }

  /// A table that was made beforehand can be anywhere in our storage. Returns the obstacle.
  std::string find_folder() {
    const Json& metadata = base_.metadata;
    if (!has_known_format(metadata)) return "its format version is neither 2 nor 3.";
    std::string location = metadata.at("location");
    if (!location.ends_with('/')) location += '/';
    const auto key = IcebergFolder{.store = store_, .options = options_}.find_name(location);
    if (!key || key->empty() || (options_.catalog.type == CatalogType::none && *key != folder_))
      return std::format("that table keeps its files elsewhere, in {}.", location);
    if (*key != folder_) folder_ = *key;
    for (const Json& spec : metadata.at("partition-specs")) {
      if (spec.at("spec-id") == number("default-spec-id") && !spec.at("fields").empty())
        return "it is partitioned.";
    }
    return property("encryption.key-id").empty() ? "" : "it is encrypted.";
  }

  void read_files(std::vector<Json> listings) {
    std::map<std::string, Manifest> known;
    for (Manifest& manifest : std::exchange(manifests_, {})) {
      const std::string path = manifest.listing.at("manifest_path");
      known[path] = std::move(manifest);
    }
    files_.clear();
    std::set<std::string> with_vector;
    for (Json& listing : listings) {
      auto found = known.extract(listing.at("manifest_path").get<std::string>());
      manifests_.push_back(found && found.mapped().listing == listing
                               ? std::move(found.mapped())
                               : read_manifest(manifest_place(), std::move(listing)));
      for (const ManifestEntry& entry : manifests_.back().entries) {
        if (entry.content == Content::data && !files_.emplace(entry.file.name, entry.file).second)
          obstacle_ = std::format("it lists {} twice, so readers see those rows twice.", entry.path);
        if (!entry.deletes_from.empty() && !with_vector.insert(entry.deletes_from).second)
          obstacle_ = std::format("it has two deletion vectors for {}.", entry.deletes_from);
        if (manifests_.back().listing.at("partition_spec_id") != number("default-spec-id"))
          obstacle_ = "it has files from when it was partitioned.";
        if (entry.content == Content::equality_deletes) obstacle_ = "it has equality deletes.";
        if (!entry.is_parquet && entry.deletes_from.empty()) obstacle_ = "it has files that are not Parquet.";
      }
    }
    deletes_.adopt(manifests_);
  }

  void read_stamp() {
    stamp_.reset();
    has_foreign_changes_ = is_restored_ = has_lost_columns_ = false;
    if (property(kStamp).empty()) return;
    Json json = parse_bounded_json(property(kStamp));
    stamp_ = stamp_in(json);
    // The position is there twice, so that damage to it shows.
    if (stamp_ && !property(kPosition).empty() &&
        property(kPosition) != lsn_text(stamp_->era, stamp_->position))
      stamp_.reset();
    if (!stamp_) {
      obstacle_ = std::format("its property {} is damaged, or is of a later release.", kStamp);
      return;
    }
    if (!has_known_format(base_.metadata)) return;
    const bool is_anothers = json.at("source") != Json::array({table_.schema, table_.table});
    if (is_anothers && !files_.empty())
      obstacle_ = "the catalog has another table of the source under that name.";

    const Sequel sequel = sequel_of(base_.metadata, json.at("snapshot"), json.at("sequence"));
    is_restored_ = sequel == Sequel::rolled_back;
    has_foreign_changes_ = sequel == Sequel::other_rows;
    has_lost_columns_ = is_anothers || !has_columns_of(json.at("schema"));
    if (!obstacle_.empty()) return;
    if (sequel == Sequel::unknown) judge_unseen_commits(json.at("rows"));
    // Nothing but its label says that another engine's compaction has kept the rows.
    if (sequel == Sequel::same_rows && current_.at("snapshot-id") != json.at("snapshot"))
      has_foreign_changes_ = live_rows({}) != json.at("rows");
  }

  [[nodiscard]] bool has_columns_of(const Json& schema_id) const {
    const Json schema = schema_with_id(base_.metadata, schema_id);
    return !schema.is_null() &&
           std::ranges::all_of(columns_of(schema), [now = columns()](const auto& column) {
             return std::ranges::contains(now, column);
           });
  }

  bool try_commit(const TableCommit& commit) override {
    const bool is_new = base_.metadata.is_null();
    if (!is_new && !obstacle_.empty()) return false;
    Json updates = Json::array();
    if (is_new) updates.push_back({{"action", "assign-uuid"}, {"uuid", new_uuid()}});
    if (format_version() > number("format-version"))
      updates.push_back({{"action", "upgrade-format-version"}, {"format-version", format_version()}});
    NewSnapshot snapshot{.id = new_number(),
                         .parent_id = current_.is_null() ? Json() : current_.at("snapshot-id"),
                         .sequence = number("last-sequence-number") + 1,
                         .epoch = commit.stamp.epoch,
                         .format_version = format_version(),
                         .schema = evolve_schema(base_.metadata, commit.columns, commit.replaces, updates),
                         .spec_id = static_cast<int>(number("default-spec-id")),
                         .first_row_id = number("next-row-id"),
                         .is_tidy = commit.keeps_rows};
    if (is_new) std::ranges::move(creation(place()), std::back_inserter(updates));
    list_changes(commit, snapshot);
    updates.push_back({{"action", "set-properties"}, {"updates", properties(commit, snapshot)}});
    updates.push_back({{"action", "add-snapshot"}, {"snapshot", write_snapshot(commit, snapshot)}});

    // The branch keeps the retention that users have given it.
    Json branch = is_new ? Json::object() : base_.metadata.value("/refs/main"_json_pointer, Json::object());
    branch.update({{"action", "set-snapshot-ref"},
                   {"ref-name", "main"},
                   {"type", "branch"},
                   {"snapshot-id", snapshot.id}});
    updates.push_back(std::move(branch));

    std::optional<TableVersion> next = catalog_.commit(table_, base_, updates);
    if (next) adopt(std::move(*next));
    written_.clear();
    if (!next) return false;
    if ((snapshot.sequence <= 2 || commit.replaces) && options_.catalog.type != CatalogType::none)
      store_.put(folder_ + kCommittedFile, "");
    return true;
  }

  void list_changes(const TableCommit& commit, NewSnapshot& snapshot) const {
    std::map<std::string, std::string> paths;
    for (const ManifestEntry& entry :
         manifests_ | std::views::transform(&Manifest::entries) | std::views::join) {
      if (commit.removes(entry.file.name)) {
        snapshot.removed.insert(entry.id());
      } else if (entry.content == Content::data) {
        paths[entry.file.name] = entry.path;
      }
    }
    for (const NewFile& added : commit.added) {
      const std::string& path = paths[added.file.name] = place().path_of(added.file.name);
      snapshot.added.push_back(describe_file(path, commit.file_columns, added));
    }
    if (commit.replaces) return IcebergDeletes().write(place(), commit.deleted_rows, paths, snapshot);
    // Other engines trust an append to touch no deletes.
    if (commit.keeps_rows || !commit.removed.empty() || !commit.deleted_rows.empty())
      deletes_.write(place(), commit.deleted_rows, paths, snapshot);
  }

  [[nodiscard]] Json properties(const TableCommit& commit, const NewSnapshot& snapshot) const {
    const Stamp& stamp = commit.stamp;
    const Json stored{{"version", kStampVersion},
                      {"source", Json::array({table_.schema, table_.table})},
                      {"pipeline", stamp.pipeline},
                      {"epoch", stamp.epoch},
                      {"era", stamp.era},
                      {"position", stamp.position.text()},
                      {"next_seq", stamp.next_seq},
                      {"whole_from_seq", stamp.whole_from_seq},
                      {"generation", stamp.generation},
                      {"snapshot", snapshot.id},
                      {"sequence", snapshot.sequence},
                      {"schema", snapshot.schema.at("schema-id")},
                      {"rows", live_rows(commit)}};
    Json values{{kPosition, lsn_text(stamp.era, stamp.position)}, {kStamp, stored.dump()}};
    // Each metadata file lists every snapshot, so old ones would add up to the square of those.
    for (const auto& [key, value] :
         {std::pair(kRemovesMetadata, "true"), std::pair("write.metadata.previous-versions-max", "20")}) {
      if (property(key).empty()) values[key] = value;
    }
    return values;
  }

  [[nodiscard]] Json summary(const TableCommit& commit, const NewSnapshot& snapshot) const {
    std::map<std::string, std::uint64_t> counts{{"total-data-files", 0},       {"total-records", 0},
                                                {"total-delete-files", 0},     {"total-position-deletes", 0},
                                                {"total-equality-deletes", 0}, {"total-files-size", 0}};
    const auto count = [&](const std::string& group, bool is_data, std::uint64_t rows) {
      ++counts[group + (is_data ? "-data-files" : "-delete-files")];
      counts[group + (is_data ? "-records" : "-position-deletes")] += rows;
    };
    for (const ManifestEntry& entry :
         manifests_ | std::views::transform(&Manifest::entries) | std::views::join) {
      const bool is_data = entry.content == Content::data;
      if (snapshot.removed.contains(entry.id())) {
        count(is_data ? "deleted" : "removed", is_data, entry.file.rows);
      } else {
        count("total", is_data, entry.file.rows);
        counts["total-files-size"] += entry.length > 0 ? entry.length : entry.file.bytes;
      }
    }
    for (const Json& file : snapshot.added) {
      for (const char* group : {"added", "total"})
        count(group, file.at("content") == 0, file.at("record_count"));
      counts["total-files-size"] +=
          file.value("content_size_in_bytes", file.at("file_size_in_bytes").get<std::uint64_t>());
    }
    Json result{
        {"operation", operation_of(commit, !snapshot.removed.empty() || !commit.deleted_rows.empty())},
        {kPosition, lsn_text(commit.stamp.era, commit.stamp.position)}};
    for (const auto& [key, value] : counts) result[key] = std::to_string(value);
    return result;
  }

  [[nodiscard]] Json write_snapshot(const TableCommit& commit, const NewSnapshot& snapshot) const {
    written_.clear();
    const ManifestList list = write_manifests(manifest_place(), manifests_, snapshot);
    Json result{{"snapshot-id", snapshot.id},
                {"sequence-number", snapshot.sequence},
                {"timestamp-ms", std::max(now_ms(), number("last-updated-ms"))},
                {"manifest-list", list.path},
                {"summary", summary(commit, snapshot)},
                {"schema-id", snapshot.schema.at("schema-id")}};
    if (!snapshot.parent_id.is_null()) result["parent-snapshot-id"] = snapshot.parent_id;
    if (tracks_rows()) result.update({{"first-row-id", snapshot.first_row_id}, {"added-rows", list.row_ids}});
    return result;
  }

  const Options& options_;
  Catalog& catalog_;
  TableName table_;
  /// Without its history, which could fill the memory over many tables.
  TableVersion base_;
  /// The sequence number at the last expiry, or when it was opened.
  std::int64_t expired_at_ = 0;
  /// Null without a snapshot.
  Json current_;
  std::vector<Manifest> manifests_;
  mutable IcebergDeletes deletes_;
  /// By the commit that is under way.
  mutable std::map<std::string, std::string> written_;
  std::string obstacle_;
};

}  // namespace

std::unique_ptr<TableLog> open_iceberg_log(ObjectStore& store, const Options& options, Catalog& catalog,
                                           const TableName& table) {
  return std::make_unique<IcebergLog>(store, options, catalog, table);
}

}  // namespace tc::lake
