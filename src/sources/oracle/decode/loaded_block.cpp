#include "sources/oracle/decode/loaded_block.h"

namespace tc::oracle {

LoadedBlock::LoadedBlock(Fields fields)
    : dialect_(fields.dialect()),
      image_(fields.next()),
      is_data_(!fields.empty() && fields.peek() == "\x06") {}

void LoadedBlock::for_each_row(Dba block, bool has_row_scn, OnPackedRow visit) const {
  constexpr std::size_t kEntryBytes = 24;
  constexpr std::size_t kOffsetsAt = 18;
  const std::size_t entries = dialect_.u16(image_, 16) & 0xFFU;
  const std::size_t start = 24 + (entries * kEntryBytes) + ((byte_at(image_, 18) & 0x20U) != 0 ? 8 : 0);
  const std::string_view data = slice(image_, start, image_.size() - start);
  require((byte_at(data, 0) & 0xC0U) == 0 && byte_at(data, 1) == 1,
          "a loaded block is compressed or clustered");
  const std::uint16_t rows = dialect_.u16(data, 2);
  std::vector<PieceValue> values;
  for (std::uint32_t slot = 0; slot < rows; ++slot) {
    const std::size_t offset = dialect_.u16(data, kOffsetsAt + (std::size_t{2} * slot));
    require(offset >= kOffsetsAt + (std::size_t{2} * rows), "a loaded block has a slot with no row");
    std::string_view row = slice(data, offset, data.size() - offset);
    take_packed_row(row, has_row_scn, dialect_, values);
    visit({.block = block, .slot = slot}, values);
  }
}

}  // namespace tc::oracle
