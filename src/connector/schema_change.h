// Decides, for every source and target, what a table's new schema means for its copy.
#pragma once

#include <string>
#include <vector>

#include "model/schema.h"

namespace tc {

/// Columns are the same if their ids are. The source vouches that their values are too, or else reports a
/// discontinuity.
struct SchemaChange {
  SchemaChange(SchemaPtr before, SchemaPtr after);

  SchemaPtr from;
  SchemaPtr to;
  /// Why the table must be copied again. Empty if it can be changed in place.
  std::string obstacle;
  /// What has changed, for people.
  std::string summary;
};

}  // namespace tc
