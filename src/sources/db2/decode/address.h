// How Db2 names places in its log, tables and rows.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "model/position.h"

namespace tc::db2 {

/// A log record identifier of type 1.
struct Lri {
  std::uint64_t lfs = 0;
  std::uint64_t lsn = 0;

  auto operator<=>(const Lri&) const = default;
  /// As db2pd and db2flsn write it, without the type.
  [[nodiscard]] std::string text() const;
  /// That of a commit here.
  [[nodiscard]] Position position() const { return {.high = lfs, .low = lsn, .tie = UINT64_MAX}; }
  /// After every commit before it, and no commit's own. `turn` orders those of a log that stands still.
  [[nodiscard]] Position position_before(std::uint64_t turn = 0) const {
    return {.high = lfs, .low = lsn, .tie = turn};
  }
  [[nodiscard]] static Lri of(Position position) { return {.lfs = position.high, .lsn = position.low}; }
};

/// Of a table or a data partition: its table space in the high half. It is used again after a drop.
using TableId = std::uint32_t;
[[nodiscard]] constexpr TableId table_id(std::uint16_t space, std::uint16_t table) {
  return TableId{space} << 16U | table;
}

/// Six opaque bytes each.
using Tid = std::uint64_t;
using Rid = std::uint64_t;

}  // namespace tc::db2
