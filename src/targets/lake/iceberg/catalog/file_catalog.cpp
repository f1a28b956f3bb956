#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <array>
#include <climits>
#include <format>
#include <regex>

#include "io/side_by_side.h"
#include "targets/lake/iceberg/catalog/catalog.h"
#include "targets/lake/iceberg/catalog/metadata_file.h"
#include "targets/lake/iceberg/catalog/updates.h"
#include "targets/lake/iceberg/folder.h"
#include "targets/lake/iceberg/packing.h"
#include "targets/lake/iceberg/shapes.h"
#include "targets/lake/ids.h"

namespace tc::lake {
namespace {

/// Writers that race for a number must give its file the same name, so we follow the table's setting.
bool is_gzipped(const Json& metadata) {
  return absl::EqualsIgnoreCase(property_of(metadata, "write.metadata.compression-codec"), "gzip");
}

const char* metadata_suffix(bool is_gzip) { return is_gzip ? ".gz.metadata.json" : ".metadata.json"; }

class FileCatalog : public Catalog {
 public:
  FileCatalog(ObjectStore& store, const Options& options) : root_{.store = store, .options = options} {}

  TableVersion load(const TableName& table, const std::string& known) final {
    return read(table, known, known.empty() ? History::checked : History::since_ours);
  }

  TableVersion load_whole(const TableName& table) final { return read(table, "", History::whole); }

  std::optional<TableVersion> commit(const TableName& table, const TableVersion& base,
                                     const Json& updates) final {
    MetadataFile file;
    std::vector<std::string> outdated;
    if (!base.location.empty()) {
      std::optional<std::string> bytes = root_.store.get(root_.name_of(base.location));
      if (!bytes) return std::nullopt;
      const bool expires = updates.front().at("action") == "remove-snapshots";
      file = MetadataFile(std::move(*bytes), base.location, expires ? History::whole : History::since_ours);
      if (!has_known_format(file.metadata)) return std::nullopt;
      outdated = note_past_version(base.location, file.metadata);
    }
    apply_updates(updates, file.metadata);
    const std::string bytes = is_gzipped(file.metadata) ? gzipped(file.bytes()) : file.bytes();
    TableVersion next{.metadata = std::move(file.metadata)};
    if (!publish(table, base.location, bytes, next)) return std::nullopt;
    for (const std::string& path : outdated) {
      const auto key = root_.find_name(path);
      if (key && is_earlier_version(*key, root_.name_of(next.location))) root_.store.remove(*key);
    }
    return next;
  }

 protected:
  /// The location of the latest metadata, or nothing.
  virtual std::string locate(const TableName& table, const std::string& known) = 0;
  /// Stores `next` and sets its location. False if another commit came first.
  virtual bool publish(const TableName& table, const std::string& base, const std::string& bytes,
                       TableVersion& next) = 0;

  IcebergFolder root_;

 private:
  TableVersion read(const TableName& table, const std::string& known, History history) {
    TableVersion version{.location = locate(table, known)};
    if (!version.location.empty() && version.location != known)
      version.metadata =
          MetadataFile(root_.read(root_.name_of(version.location)), version.location, history).metadata;
    return version;
  }

  /// The log of a table that was registered from another's metadata names that one's files.
  static bool is_earlier_version(const std::string& key, const std::string& current) {
    const auto folder = [](const std::string& of) { return of.substr(0, of.rfind('/')); };
    return folder(key) == folder(current) && version_in(key) >= 0 && key != current;
  }

  /// Returns the files that are to be removed, oldest first.
  static std::vector<std::string> note_past_version(const std::string& location, Json& metadata) {
    std::size_t most = 0;
    if (!absl::SimpleAtoi(property_of(metadata, "write.metadata.previous-versions-max"), &most)) most = 100;
    Json& log = metadata["metadata-log"];
    log.push_back({{"timestamp-ms", metadata.at("last-updated-ms")}, {"metadata-file", location}});
    std::vector<std::string> outdated;
    for (; log.size() > std::max<std::size_t>(most, 1); log.erase(0)) {
      if (is_enabled(metadata, "write.metadata.delete-after-commit.enabled", false))
        outdated.push_back(log.front().at("metadata-file"));
    }
    return outdated;
  }
};

class PointedCatalog final : public FileCatalog {
 public:
  PointedCatalog(ObjectStore& store, const Options& options, std::unique_ptr<Pointers> pointers)
      : FileCatalog(store, options), pointers_(std::move(pointers)) {}

 private:
  std::string locate(const TableName& table, const std::string& /*known*/) override {
    return pointers_->get(table);
  }

  bool publish(const TableName& table, const std::string& base, const std::string& bytes,
               TableVersion& next) override {
    std::string folder = next.metadata.at("location");
    if (!folder.ends_with('/')) folder += '/';
    // Any commit makes one that is not yet current useless, so it needs no epoch.
    next.location = std::format("{}metadata/{:05}-{}{}", folder, version_in(base) + 1, new_file_id(0),
                                metadata_suffix(is_gzipped(next.metadata)));
    root_.write(root_.name_of(next.location), bytes);
    if (!pointers_->swap(table, base, next)) {
      root_.store.remove(root_.name_of(next.location));
      return false;
    }
    return true;
  }

  std::unique_ptr<Pointers> pointers_;
};

/// Only one writer can create each number.
class NumberedCatalog final : public FileCatalog {
 public:
  NumberedCatalog(ObjectStore& store, const Options& options, bool mends_hint)
      : FileCatalog(store, options), mends_hint_(mends_hint) {}

 private:
  [[nodiscard]] std::string key(const TableName& table, std::string_view name) const {
    return std::format("{}metadata/{}", root_.options.table_folder(table), name);
  }

  [[nodiscard]] std::string key(const TableName& table, std::int64_t version, bool is_gzip) const {
    return key(table, std::format("v{}{}", version, metadata_suffix(is_gzip)));
  }

  /// The key of that version's file, if it has one.
  [[nodiscard]] std::optional<std::string> find(const TableName& table, std::int64_t version) const {
    std::array<std::optional<std::string>, 2> found;
    side_by_side(found.size(), root_.store.requests_at_once(), [&](std::size_t at) {
      if (std::string name = key(table, version, /*is_gzip=*/at == 1); root_.store.exists(name))
        found.at(at) = std::move(name);
    });
    return found[0] ? found[0] : found[1];
  }

  std::string locate(const TableName& table, const std::string& known) override {
    ObjectStore& store = root_.store;
    int hinted = 0;
    if (known.empty() && !absl::SimpleAtoi(store.get(key(table, kHint)).value_or(""), &hinted)) hinted = 0;
    std::int64_t version = known.empty() ? hinted : version_in(known);
    while (version > 0 && find(table, version + 1)) ++version;
    std::optional<std::string> found = version > 0 ? find(table, version) : std::nullopt;
    if (!found) {
      version = 0;
      for (const std::string& name : store.list(key(table, ""))) {
        if (name.starts_with('v')) version = std::max(version, version_in(name));
      }
      if (version == 0) return {};
      found = find(table, version);
    }
    // The hint is written after its file. To go on from an earlier one would use its number again.
    if (version < hinted) {
      throw Error(
          ErrorKind::corrupt,
          std::format("{} is missing, though {} names it.", store.url(key(table, hinted, false)), kHint),
          std::format("Restore it. Or remove {}, and run `twincommit resync` for that table.", kHint));
    }
    // Some readers follow the hint, which a kill can leave behind its commit.
    while (mends_hint_ && version != hinted && known.empty() && !hint(table, version))
      found = find(table, ++version);
    return root_.path_of(found.value_or(key(table, version, false)));
  }

  /// False if there is a later version, whose hint this may have replaced.
  bool hint(const TableName& table, std::int64_t version) {
    root_.store.put(key(table, kHint), std::to_string(version));
    return !find(table, version + 1);
  }

  bool publish(const TableName& table, const std::string& base, const std::string& bytes,
               TableVersion& next) override {
    std::int64_t version = base.empty() ? 1 : version_in(base) + 1;
    const bool is_gzip = is_gzipped(next.metadata);
    // The commit that changes the table's compression has the other name.
    if (root_.store.exists(key(table, version, !is_gzip)) ||
        !root_.store.create(key(table, version, is_gzip), bytes))
      return false;
    // A writer that slept can take a number that has since been used and removed.
    if (!base.empty() && !root_.store.exists(root_.name_of(base))) {
      throw Error(ErrorKind::transient, std::format("{} was removed during our commit.", base),
                  "Nothing: the table is read anew.");
    }
    next.location = root_.path_of(key(table, version, is_gzip));
    while (!hint(table, version)) ++version;
    return true;
  }

  static constexpr std::string_view kHint = "version-hint.text";
  bool mends_hint_;
};

}  // namespace

std::int64_t version_in(const std::string& path) {
  static const std::regex pattern(R"(v?(\d{1,18})(-[^/]*|\.gz)?\.metadata\.json)");
  std::smatch match;
  const std::string name = path.substr(path.rfind('/') + 1);
  // std::regex recurses for each character.
  return name.size() <= NAME_MAX && std::regex_match(name, match, pattern) ? std::stoll(match.str(1)) : -1;
}

std::unique_ptr<Catalog> open_file_catalog(ObjectStore& store, const Options& options,
                                           std::unique_ptr<Pointers> pointers, bool is_owner) {
  if (pointers) return std::make_unique<PointedCatalog>(store, options, std::move(pointers));
  return std::make_unique<NumberedCatalog>(store, options, is_owner);
}

}  // namespace tc::lake
