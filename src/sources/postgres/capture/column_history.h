#pragma once

#include <string>
#include <vector>

#include "sources/postgres/capture/catalog.h"

namespace tc::pgsource {

/// The attributes that a leaf has, and has had since its table was last copied. Each LSN is of the first
/// reading that saw the change: no commit from there on has rows from before it.
struct ColumnHistory {
  struct Slot {
    std::uint32_t number = 0;
    /// Zero for one that came and went between two readings.
    Oid type = 0;
    std::int32_t modifier = 0;
    Oid expression = 0;
    /// It was added with a default.
    bool had_default = false;
    Lsn added = 0;
    Lsn dropped = 0;

    bool operator==(const Slot&) const = default;
  };

  /// In the order of their numbers.
  std::vector<Slot> slots;
  /// The greatest number so far.
  std::uint32_t count = 0;
  /// Of the last change to any of them.
  Lsn settled = 0;

  bool operator==(const ColumnHistory&) const = default;

  /// With no past.
  [[nodiscard]] static ColumnHistory of(const Relation& leaf);
  /// Takes in a reading that shows changes. Returns why those may have changed values, if they may.
  [[nodiscard]] std::string advance(const Relation& leaf, Lsn reading);
  /// Adds the past to the leaf's fields.
  void describe(Leaf& leaf) const;
};

}  // namespace tc::pgsource
