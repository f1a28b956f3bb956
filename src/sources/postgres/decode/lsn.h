#pragma once

#include <string>
#include <string_view>

#include "model/position.h"
#include "sources/postgres/decode/wire.h"

namespace tc::pgsource {

/// A commit's position is the LSN at which its record ends.
[[nodiscard]] inline Position position_of(Lsn lsn) { return {.low = lsn}; }
[[nodiscard]] inline Lsn lsn_of(Position position) { return position.low; }

/// As in "16/B374D848".
[[nodiscard]] std::string lsn_text(Lsn lsn);
[[nodiscard]] Lsn parse_lsn(std::string_view text);

}  // namespace tc::pgsource
