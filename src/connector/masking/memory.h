#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "model/schema.h"

namespace tc {

/// Which rules a table's columns have had. A rule is named by its pattern.
struct MaskMemory {
  /// By the name of a column.
  using Patterns = std::map<std::string, std::string>;

  /// What a table passes on to a partition that is detached from it.
  struct Bequest {
    /// The identities of all that it has had.
    std::set<std::string> partitions;
    /// By each name that a column has had meanwhile.
    Patterns patterns;
  };

  /// By the id of a column.
  std::map<std::uint32_t, std::string> matched;
  /// By the columns' last names: for its children, for a table that it is attached to, and for a restored
  /// source.
  Patterns last_names;
  Bequest bequest;
};

/// A table's memory as it travels behind the source's lineage. It is part of the state format.
struct StoredMaskMemory {
  std::string identity;
  /// An older one lacks these two.
  std::string database;
  TableName name;
  MaskMemory memory;

  void append_to(std::string& lineage) const;
  /// Leaves the source's own part.
  [[nodiscard]] static std::optional<StoredMaskMemory> take_from(std::string& lineage);
};

}  // namespace tc
