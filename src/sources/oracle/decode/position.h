// A commit's position is its SCN, its thread and its place there. Progress has positions between commits.
#pragma once

#include "model/position.h"
#include "sources/oracle/decode/address.h"

namespace tc::oracle {

/// After every commit of that SCN, and before all later ones.
[[nodiscard]] inline Position position_after(Scn scn) {
  return {.high = scn, .low = UINT64_MAX, .tie = UINT64_MAX};
}

[[nodiscard]] inline Scn scn_of(Position position) { return position.high; }

}  // namespace tc::oracle
