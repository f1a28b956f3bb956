// The log gives an enum's value by the label that it had then. A label can be added, used and renamed between
// two readings of the catalog, which then shows only that one was added.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "model/row.h"
#include "sources/postgres/decode/wire.h"

namespace tc::pgsource {

/// An enum's, at one reading.
struct Labels {
  /// The transaction that gave each its name.
  std::map<std::string, Xid, std::less<>> named_by;
  /// None was renamed or added since the enum was made.
  bool are_original = false;
  /// The first that the reading could not know of.
  Xid next_xid = 0;
};

/// A column of an enum, or of an array of it.
struct EnumColumn {
  /// In the schema.
  std::size_t column = 0;
  bool is_array = false;
  std::shared_ptr<const Labels> labels;
};

/// Whether each label in a row that `writer` wrote is known, and had its name before that began.
[[nodiscard]] bool has_present_labels(std::span<const Cell> row, std::span<const EnumColumn> columns,
                                      Xid writer);

}  // namespace tc::pgsource
