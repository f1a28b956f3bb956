// A row holds a LOB's locator, and other vectors its blocks. All of this throws Malformed.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "sources/oracle/decode/loaded_block.h"

namespace tc::oracle {

using LobId = std::array<char, 10>;

struct Locator {
  enum class Form : std::uint8_t {
    in_row,
    /// A SecureFile whose blocks are all listed.
    extents,
    /// A BasicFile: some full pages and a rest. Only the first are listed.
    pages,
    /// Its length or its blocks are told elsewhere.
    indirect,
  };
  struct Extent {
    Dba first = 0;
    std::uint32_t blocks = 0;
  };

  explicit Locator(std::string_view stored);

  LobId id{};
  Form form = Form::indirect;
  std::string_view content;
  /// For pages, only of the rest.
  std::uint64_t bytes = 0;
  std::uint32_t full_pages = 0;
  std::vector<Extent> extents;
};

/// Bytes that go into one of a LOB's blocks.
struct LobData {
  /// Of a 26.6, a 26.2 that fills, or a 19.1 that is no data block.
  [[nodiscard]] static std::optional<LobData> of(const Vector& vector);

  ObjectId data_object = 0;
  /// Of a SecureFile.
  Xid xid;
  std::optional<LobId> id;
  /// Of a BasicFile.
  std::optional<std::uint32_t> page;
  std::size_t offset = 0;
  std::string_view bytes;
};

/// An 11.17 that opens a write or a trim.
struct LobMarker {
  [[nodiscard]] static std::optional<LobMarker> of(const Vector& vector);

  Xid xid;
  ObjectId object = 0;
  LobId id{};
  std::uint16_t column = 0;
};

}  // namespace tc::oracle
