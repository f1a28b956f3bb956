#pragma once

#include <map>
#include <roaring/roaring.hh>

#include "targets/lake/iceberg/manifests.h"

namespace tc::lake {

/// By the name of the data file.
using RowsByFile = std::map<std::string, roaring::Roaring>;

/// A table's deleted rows, in files of position deletes or in deletion vectors.
class IcebergDeletes {
 public:
  /// Takes the manifests of the current snapshot.
  void adopt(const std::vector<Manifest>& manifests);

  [[nodiscard]] roaring::Roaring rows(const IcebergFolder& folder, const std::string& file);
  [[nodiscard]] std::uint64_t count(const IcebergFolder& folder, const std::string& file);

  /// Makes `snapshot` delete all of `rows`, and drop the deletes of the data files that it no longer has.
  /// `paths` has the path of each that it has, by name.
  void write(const IcebergFolder& folder, const RowsByFile& rows,
             const std::map<std::string, std::string>& paths, NewSnapshot& snapshot);

 private:
  const RowsByFile& positions_in(const IcebergFolder& folder, const ManifestEntry& file);
  /// Removes files of positions from `snapshot` that are mostly dead or too many, and adds what they hold to
  /// `rows`.
  void merge_positions(const IcebergFolder& folder, const std::map<std::string, std::string>& paths,
                       RowsByFile& rows, NewSnapshot& snapshot);

  /// By the name of the data file. One stands for all of that file's position deletes.
  std::map<std::string, ManifestEntry> vectors_;
  std::vector<ManifestEntry> position_files_;
  /// What those hold, by their names, once it is needed.
  std::map<std::string, RowsByFile> positions_;
};

}  // namespace tc::lake
