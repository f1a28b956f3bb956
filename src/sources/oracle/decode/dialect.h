#pragma once

#include <cstdint>
#include <string_view>

#include "model/byte_order.h"
#include "sources/oracle/decode/address.h"

namespace tc::oracle {

/// How one log lays out its bytes. Whatever reads them throws Malformed.
struct Dialect : ByteOrder {
  static constexpr std::uint32_t k11_2 = 0x0B200000;
  static constexpr std::uint32_t k12_1 = 0x0C100000;
  static constexpr std::uint32_t k12_2 = 0x0C200000;

  /// COMPATIBLE
  std::uint32_t version = 0;

  [[nodiscard]] Xid xid(std::string_view bytes, std::size_t at) const {
    return {.segment = u16(bytes, at), .slot = u16(bytes, at + 2), .sequence = u32(bytes, at + 4)};
  }
  [[nodiscard]] Scn scn(std::string_view bytes, std::size_t at) const {
    const Scn low = u32(bytes, at);
    const Scn wrap = u16(bytes, at + 4);
    if (low == UINT32_MAX && wrap == UINT16_MAX) return kNoScn;
    if ((wrap & 0x8000U) == 0) return wrap << 32U | low;
    return (wrap & 0x7FFFU) << 48U | Scn{u16(bytes, at + 6)} << 32U | low;
  }

  [[nodiscard]] std::size_t vector_header_bytes() const { return version >= k12_1 ? 32 : 24; }
  /// Of the SCN in each row of a table with ROWDEPENDENCIES.
  [[nodiscard]] std::size_t row_scn_bytes() const { return version >= k12_2 ? 8 : 6; }
};

}  // namespace tc::oracle
