#pragma once

#include <cstdint>
#include <string_view>

#include "model/byte_order.h"
#include "sources/oracle/decode/address.h"

namespace tc::oracle {

/// How one log lays out its bytes. Whatever reads them throws Malformed.
struct Dialect : ByteOrder {
  static constexpr std::uint32_t kRelease11R2 = 0x0B200000;
  static constexpr std::uint32_t kRelease12R1 = 0x0C100000;
  static constexpr std::uint32_t kRelease12R2 = 0x0C200000;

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

  [[nodiscard]] std::size_t vector_header_bytes() const { return version >= kRelease12R1 ? 32 : 24; }
  /// Of the SCN in each row of a table with ROWDEPENDENCIES.
  [[nodiscard]] std::size_t row_scn_bytes() const { return version >= kRelease12R2 ? 8 : 6; }
};

}  // namespace tc::oracle
