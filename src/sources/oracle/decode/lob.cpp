#include "sources/oracle/decode/lob.h"

namespace tc::oracle {
namespace {

/// A locator is the same on all platforms.
constexpr ByteOrder kLocator{.is_big_endian = true};
constexpr std::size_t kInodeAt = 20;
constexpr std::size_t kBasicDataAt = 36;

LobId lob_id_at(std::string_view bytes, std::size_t at) {
  return from_bytes<LobId>(slice(bytes, at, sizeof(LobId)));
}

void read_secure_file(std::string_view stored, bool is_in_row, Locator& locator) {
  const std::uint8_t layout = byte_at(stored, 26);
  std::size_t at = 28;
  for (const char byte : slice(stored, at, (layout & 3U) + 1)) {
    locator.bytes = locator.bytes << 8U | static_cast<std::uint8_t>(byte);
    ++at;
  }
  at += (byte_at(stored, 27) & 0x0FU) == 1 ? 2 : 1;
  if (is_in_row || locator.bytes == 0) {
    locator.form = Locator::Form::in_row;
    if (locator.bytes == 0) return;
    locator.content = slice(stored, at, locator.bytes);
    return require(at + locator.bytes == stored.size(), "a LOB in its row has another length than it states");
  }
  if (layout >> 4U != 2) return;
  locator.form = Locator::Form::extents;
  for (int left = byte_at(stored, at++); left >= 0; --left) {
    const bool is_long = (byte_at(stored, at) & 0x20U) != 0;
    locator.extents.push_back(
        {.first = kLocator.u32(stored, at + 1),
         .blocks = is_long ? kLocator.u16(stored, at + 5) : std::uint32_t{byte_at(stored, at + 5)}});
    at += is_long ? 7 : 6;
  }
}

}  // namespace

Locator::Locator(std::string_view stored) : id(lob_id_at(stored, 10)) {
  if (stored.size() == kInodeAt) return;
  require(kInodeAt + kLocator.u16(stored, kInodeAt) == stored.size(),
          "a LOB's locator has another length than it states");
  const std::uint16_t flags = kLocator.u16(stored, 22);
  if ((flags & 0x0400U) != 0) {
    form = Form::pages;
    full_pages = kLocator.u32(stored, 24);
    bytes = kLocator.u16(stored, 28);
    for (std::size_t at = kBasicDataAt; at < stored.size(); at += 4)
      extents.push_back({.first = kLocator.u32(stored, at), .blocks = 1});
    if (full_pages == 0 && bytes == 0) form = Form::in_row;
  } else if ((flags & 0x0100U) != 0) {
    form = Form::in_row;
    content = slice(stored, kBasicDataAt, kLocator.u16(stored, 28));
  } else {
    read_secure_file(stored, (flags & 0x0800U) != 0, *this);
  }
}

std::optional<LobData> LobData::of(const Vector& vector) {
  const Dialect& dialect = vector.dialect();
  const Fields& fields = vector.fields();
  if (vector.opcode() == Opcode::loaded_block) {
    const LoadedBlock block(fields);
    const std::string_view image = block.image();
    return LobData{.data_object = block.data_object(),
                   .id = lob_id_at(image, 4),
                   .page = dialect.u32(image, 24),
                   .bytes = slice(image, kBasicDataAt, image.size() - kBasicDataAt)};
  }
  if (vector.opcode() == Opcode::lob_block) {
    // It also formats blocks, with no data.
    if (fields.left() < 4 || fields[2].size() < 28 || fields[3].size() < 22) return std::nullopt;
    return LobData{.data_object = dialect.u32(fields[2], 24),
                   .xid = dialect.xid(fields[2], 16),
                   .id = lob_id_at(fields[3], 12),
                   .bytes = fields[4]};
  }
  for (std::size_t number = 3; number <= std::min<std::size_t>(4, fields.left()); ++number) {
    if (const std::string_view fill = fields[number]; fill.starts_with('\x06')) {
      return LobData{.data_object = vector.data_object(),
                     .offset = dialect.u16(fill, 2),
                     .bytes = slice(fill, 8, dialect.u16(fill, 6))};
    }
  }
  return std::nullopt;
}

std::optional<LobMarker> LobMarker::of(const Vector& vector) {
  const Dialect& dialect = vector.dialect();
  if (vector.fields().left() < 3 || !vector.fields()[2].starts_with('\x01')) return std::nullopt;
  const std::string_view field = vector.fields()[3];
  return LobMarker{.xid = dialect.xid(field, 4),
                   .object = dialect.u32(field, 36),
                   .id = lob_id_at(field, 12),
                   .column = dialect.u16(field, 22)};
}

}  // namespace tc::oracle
