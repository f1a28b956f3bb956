// How Oracle names moments, transactions and rows.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tc::oracle {

using Scn = std::uint64_t;
constexpr Scn kNoScn = UINT64_MAX;

using ObjectId = std::uint32_t;
/// A block's address: its file, then its number.
using Dba = std::uint32_t;

struct Xid {
  std::uint16_t segment = 0;
  std::uint16_t slot = 0;
  std::uint32_t sequence = 0;

  bool operator==(const Xid&) const = default;
  /// The same for the transactions that follow each other in one slot.
  [[nodiscard]] std::uint32_t seat() const { return std::uint32_t{segment} << 16U | slot; }
  [[nodiscard]] std::uint64_t number() const { return std::uint64_t{seat()} << 32U | sequence; }
  /// 10.12.572
  [[nodiscard]] std::string text() const;
};

/// A ROWID without its data object.
struct RowAddress {
  Dba block = 0;
  std::uint32_t slot = 0;

  auto operator<=>(const RowAddress&) const = default;
  /// Of a ROWID's 18 digits. Nothing if they are none.
  [[nodiscard]] static std::optional<RowAddress> parse(std::string_view rowid);
  [[nodiscard]] std::string rowid(ObjectId data_object) const;
};

}  // namespace tc::oracle
