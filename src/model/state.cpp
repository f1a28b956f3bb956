#include "model/state.h"

#include <algorithm>
#include <format>

namespace tc {

TableState parse_table_state(std::string_view name) {
  const auto* found = std::ranges::find(kTableStateNames, name);
  if (found == kTableStateNames.end()) {
    throw Error(ErrorKind::corrupt, std::format("A table is in the unknown state '{}'.", name),
                "Use the version of TwinCommit that wrote this state.");
  }
  return static_cast<TableState>(found - kTableStateNames.begin());
}

}  // namespace tc
