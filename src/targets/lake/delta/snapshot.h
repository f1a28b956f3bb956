#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "io/object_store.h"
#include "targets/lake/versioned_log.h"

namespace tc::lake {

using Json = nlohmann::json;

/// What a Delta log adds up to at one version.
struct DeltaSnapshot {
  /// Before the first commit it is -1.
  std::int64_t version = -1;
  Json protocol;
  Json metadata;
  /// The bodies of actions: `txn` by application, and `add` by the file's name.
  std::map<std::string, Json> transactions;
  std::map<std::string, Json> adds;
  /// Only a checkpoint needs these, so they are kept only if asked for.
  bool keeps_tombstones = false;
  /// The last `remove` of each file, of data or of deletion vectors. That is all that VACUUM needs, and far
  /// less than one for each time a file got another vector.
  std::map<std::string, Json> tombstones;

  void apply(const Json& action);
};

/// The files of one table's `_delta_log`.
class DeltaFiles {
 public:
  /// `store` must outlive this.
  DeltaFiles(ObjectStore& store, const std::string& table_folder)
      : store_(store), folder_(table_folder + "_delta_log/") {}

  [[nodiscard]] std::string commit_key(std::int64_t version) const;
  /// A commit's actions. Nothing if there is no such version.
  [[nodiscard]] std::optional<std::vector<Json>> read_commit(std::int64_t version) const;
  /// Applies the latest checkpoint, if there is one, to an empty snapshot.
  void read_checkpoint(DeltaSnapshot& snapshot) const;
  /// Of the log as far as `version`. Files that were removed before the cutoff need no tombstone.
  void write_checkpoint(std::int64_t version, std::int64_t cutoff_ms) const;
  /// Goes back from `version`, adds the files that its commits removed to `uses`, and removes the entries
  /// that no version from the cutoff on needs.
  void expire(std::int64_t version, std::int64_t cutoff_ms, FileUses& uses) const;

 private:
  /// The names of each whole checkpoint, by its version.
  [[nodiscard]] static std::map<std::int64_t, std::vector<std::string>> checkpoints_in(
      const std::vector<std::string>& names);
  [[nodiscard]] bool read_parts(const std::vector<std::string>& names, std::int64_t version,
                                DeltaSnapshot& snapshot) const;

  ObjectStore& store_;
  std::string folder_;
};

/// The name of a file from an action's `path`, which is a URI.
[[nodiscard]] std::string file_name_of(const Json& action);
/// The file with an action's deletion vector. Empty if it has none.
[[nodiscard]] std::string vector_file_of(const Json& action);

}  // namespace tc::lake
