// Where the latest metadata of each Iceberg table is found, and swapped.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <stop_token>
#include <string>

#include "io/object_store.h"
#include "model/schema.h"
#include "targets/lake/options.h"

namespace tc::lake {

using Json = nlohmann::json;

struct TableVersion {
  /// Of the metadata file. Empty if there is no such table.
  std::string location;
  Json metadata;
};

/// Safe on any thread. Tables go by their names in the source. Calls throw Stopped once the token that it was
/// opened with is triggered.
class Catalog {
 public:
  virtual ~Catalog() = default;

  /// The metadata may be left null if its location is `known`.
  [[nodiscard]] virtual TableVersion load(const TableName& table, const std::string& known) = 0;
  /// With every snapshot. Other calls may leave out those before the last of ours.
  [[nodiscard]] virtual TableVersion load_whole(const TableName& table) { return load(table, ""); }

  /// Applies `updates`, which are as in the REST API, in one step. `base` may lack the lists of snapshots and
  /// of past versions. Without a location it stands for no table, which is then made, with its namespace.
  /// Returns nothing if another commit came first. After an error the commit may have taken effect, or may
  /// yet.
  [[nodiscard]] virtual std::optional<TableVersion> commit(const TableName& table, const TableVersion& base,
                                                           const Json& updates) = 0;
};

/// A service that holds only the location of each table's metadata file. Safe on any thread.
class Pointers {
 public:
  virtual ~Pointers() = default;

  /// Empty if there is no such table.
  [[nodiscard]] virtual std::string get(const TableName& table) = 0;
  /// False, with no effect, if the table's location is not `expected`. Otherwise as Catalog::commit.
  [[nodiscard]] virtual bool swap(const TableName& table, const std::string& expected,
                                  const TableVersion& next) = 0;
};

/// The number in the name of a metadata file. Below zero for any other file.
[[nodiscard]] std::int64_t version_in(const std::string& path);

// None connects before it is used. `store` and `options` must outlive the results.
[[nodiscard]] std::unique_ptr<Catalog> open_rest_catalog(const CatalogOptions& options,
                                                         const std::stop_token& stop);
[[nodiscard]] std::unique_ptr<Pointers> open_hive_metastore(const CatalogOptions& options,
                                                            const std::stop_token& stop);
/// Writes the metadata files itself. Without `pointers` they are numbered, beside a `version-hint.text`,
/// which a load mends if it `is_owner`.
[[nodiscard]] std::unique_ptr<Catalog> open_file_catalog(ObjectStore& store, const Options& options,
                                                         std::unique_ptr<Pointers> pointers, bool is_owner);

}  // namespace tc::lake
