#pragma once

#include <map>
#include <optional>
#include <string>

#include "io/object_store.h"
#include "targets/lake/options.h"

namespace tc::lake {

constexpr const char* kClaimFile = "metadata/_claim";

/// The metadata names a file outside the table's folder.
class StrayFile : public Error {
 public:
  using Error::Error;
};

/// It is `transient`, as another engine may just have expired the file.
class MissingFile : public Error {
 public:
  using Error::Error;
};

/// `why` is a clause, such as "it is cut short".
[[nodiscard]] Error damaged_metadata(std::string_view url, std::string_view why);

/// A table's folder. Iceberg's metadata has absolute paths, where we go by names from the folder.
struct IcebergFolder {
  /// Both must outlive this.
  ObjectStore& store;
  const Options& options;
  /// Ends in `/`, unless it is the whole store.
  std::string key;
  /// If it is given, it holds small files of `write_metadata`, by name, and `read` need not fetch them.
  std::map<std::string, std::string>* held = nullptr;

  [[nodiscard]] std::string path_of(const std::string& name) const;
  /// The table's `location`.
  [[nodiscard]] std::string location() const;
  /// Nothing for a path that lies elsewhere.
  [[nodiscard]] std::optional<std::string> find_name(std::string_view path) const;
  /// Throws StrayFile for such a path.
  [[nodiscard]] std::string name_of(std::string_view path) const;

  /// Throws MissingFile.
  [[nodiscard]] std::string read(const std::string& name) const;
  /// For a name that is new.
  void write(const std::string& name, std::string_view bytes) const;
  /// A file that it holds is stored only by `store_held`.
  void write_metadata(const std::string& name, std::string bytes) const;
  void store_held() const;

  // Two tables of catalogs can have one folder, where each one's maintenance would take the other's files for
  // its own orphans. So a table claims its folder before its first file.

  /// False if it is another table's, or another pipeline's.
  [[nodiscard]] bool claim(const TableName& table) const;
  [[nodiscard]] bool is_claimed_against(const TableName& table) const;
  /// Leaves another's claim alone.
  void release(const TableName& table) const;
};

}  // namespace tc::lake
