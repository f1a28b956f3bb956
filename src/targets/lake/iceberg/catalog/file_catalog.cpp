#include <absl/strings/numbers.h>

#include <format>
#include <regex>

#include "targets/lake/iceberg/catalog/catalog.h"
#include "targets/lake/iceberg/catalog/metadata_file.h"
#include "targets/lake/iceberg/catalog/updates.h"
#include "targets/lake/iceberg/folder.h"
#include "targets/lake/ids.h"

namespace tc::lake {
namespace {

class FileCatalog : public Catalog {
 public:
  FileCatalog(ObjectStore& store, const Options& options) : root_{.store = store, .options = options} {}

  TableVersion load(const TableName& table, const std::string& known) final {
    return read(table, known, History::since_ours);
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
      outdated = note_past_version(base.location, file.metadata);
    }
    apply_updates(updates, file.metadata);
    const std::string bytes = file.bytes();
    TableVersion next{.metadata = std::move(file.metadata)};
    if (!publish(table, base.location, bytes, next)) return std::nullopt;
    for (const std::string& path : outdated) {
      if (const auto key = root_.find_name(path)) root_.store.remove(*key);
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

  /// Returns the files that are to be removed, oldest first.
  static std::vector<std::string> note_past_version(const std::string& location, Json& metadata) {
    const Json properties = metadata.value("properties", Json::object());
    std::size_t most = 0;
    if (!absl::SimpleAtoi(properties.value("write.metadata.previous-versions-max", ""), &most)) most = 100;
    Json& log = metadata["metadata-log"];
    log.push_back({{"timestamp-ms", metadata.at("last-updated-ms")}, {"metadata-file", location}});
    std::vector<std::string> outdated;
    for (; log.size() > std::max<std::size_t>(most, 1); log.erase(0)) {
      if (properties.value("write.metadata.delete-after-commit.enabled", "") == "true")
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
    next.location =
        std::format("{}metadata/{:05}-{}.metadata.json", folder, version_in(base) + 1, new_file_id(0));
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
  using FileCatalog::FileCatalog;

 private:
  [[nodiscard]] std::string key(const TableName& table, std::string_view name) const {
    return std::format("{}metadata/{}", root_.options.table_folder(table), name);
  }

  [[nodiscard]] std::string key(const TableName& table, std::int64_t version) const {
    return key(table, std::format("v{}.metadata.json", version));
  }

  std::string locate(const TableName& table, const std::string& known) override {
    ObjectStore& store = root_.store;
    std::int64_t version = version_in(known);
    if (known.empty() && !absl::SimpleAtoi(store.get(key(table, kHint)).value_or(""), &version)) version = -1;
    const std::int64_t hinted = version;
    while (version > 0 && store.exists(key(table, version + 1))) ++version;
    if (version <= 0 || !store.exists(key(table, version))) {
      version = 0;
      for (const std::string& name : store.list(key(table, ""))) {
        if (name.starts_with('v')) version = std::max(version, version_in(name));
      }
      if (version == 0) return {};
    }
    // Some readers follow the hint, which a kill can leave behind its commit.
    while (version != hinted && known.empty() && !hint(table, version)) ++version;
    return root_.path_of(key(table, version));
  }

  /// False if there is a later version, whose hint this may have replaced.
  bool hint(const TableName& table, std::int64_t version) {
    root_.store.put(key(table, kHint), std::to_string(version));
    return !root_.store.exists(key(table, version + 1));
  }

  bool publish(const TableName& table, const std::string& base, const std::string& bytes,
               TableVersion& next) override {
    std::int64_t version = base.empty() ? 1 : version_in(base) + 1;
    if (!root_.store.create(key(table, version), bytes)) return false;
    // A writer that slept can take a number that has since been used and removed.
    if (!base.empty() && !root_.store.exists(key(table, version - 1))) {
      throw Error(ErrorKind::transient, std::format("{} was removed during our commit.", base),
                  "Nothing: the table is read anew.");
    }
    next.location = root_.path_of(key(table, version));
    while (!hint(table, version)) ++version;
    return true;
  }

  static constexpr std::string_view kHint = "version-hint.text";
};

}  // namespace

std::int64_t version_in(const std::string& path) {
  static const std::regex pattern(R"(v?(\d{1,18})(-[^/]*|\.gz)?\.metadata\.json)");
  std::smatch match;
  const std::string name = path.substr(path.rfind('/') + 1);
  return std::regex_match(name, match, pattern) ? std::stoll(match.str(1)) : -1;
}

std::unique_ptr<Catalog> open_file_catalog(ObjectStore& store, const Options& options,
                                           std::unique_ptr<Pointers> pointers) {
  if (pointers) return std::make_unique<PointedCatalog>(store, options, std::move(pointers));
  return std::make_unique<NumberedCatalog>(store, options);
}

}  // namespace tc::lake
