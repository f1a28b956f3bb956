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
    Patterns suspects;
  };

  /// By the id of a column.
  std::map<std::uint32_t, std::string> matched;
  /// By the columns' last names: for its children, for a table that it is attached to, and for a restored
  /// source.
  Patterns last_names;
  Bequest bequest;
  /// The columns that had a rule at an earlier start. One that a target lacks was omitted, and is not new.
  std::set<std::uint32_t> ever_matched;
  /// The scale that a matched column had at first. Under another, its numbers have other texts.
  std::map<std::uint32_t, int> first_scales;
  /// Columns that may be a hidden one under a new name, with that one's pattern.
  std::map<std::uint32_t, std::string> suspects;
  /// Those that have no rule yet, by their last names. They go where `last_names` do.
  Patterns suspect_names;
  /// For a dropped column whose rule is gone too: the Position, as text, past which the log has none of its
  /// values.
  std::map<std::uint32_t, std::string> hidden_until;
  /// The last names of all columns, but perhaps for the omitted. Not stored, as a definition has them.
  std::set<std::string> known_names;

  /// With that of the same table, as it was stored under another name.
  void merge(MaskMemory other);
  [[nodiscard]] bool has_rule(const std::string& pattern) const;
  [[nodiscard]] bool is_empty() const { return matched.empty() && ever_matched.empty() && suspects.empty(); }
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
