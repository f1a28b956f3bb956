#include "sources/oracle/decode/block.h"

#include <algorithm>
#include <format>

namespace tc::oracle {
namespace {

constexpr std::string_view kLittleMagic = "}|{z";
constexpr std::string_view kBigMagic = "z{|}";
constexpr std::size_t kMagicAt = 28;
constexpr std::uint32_t kNewestRelease = 23;

bool has_signature(std::string_view block, char first) {
  return block.size() >= 2 && block[0] == first && (block[1] == '\x22' || block[1] == '\x82');
}

/// The XOR of all 16-bit words is zero.
bool sums_to_zero(std::string_view block) {
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < block.size(); at += sizeof sum)
    sum ^= from_bytes<std::uint64_t>({block.data() + at, sizeof sum});
  sum ^= sum >> 32U;
  return static_cast<std::uint16_t>(sum ^ sum >> 16U) == 0;
}

}  // namespace

std::optional<LogHeader> LogHeader::parse(std::string_view start) {
  require(start.size() >= kMagicAt + 4, "block 0 is cut short");
  const std::string_view magic = start.substr(kMagicAt, 4);
  require(has_signature(start, 0) && (magic == kLittleMagic || magic == kBigMagic),
          "block 0 is not that of a redo log, so it is damaged, compressed or another kind of file");
  LogHeader header;
  Dialect& dialect = header.dialect;
  dialect.is_big_endian = magic == kBigMagic;
  const std::uint32_t size = header.block_bytes = dialect.u32(start, 20);
  require(size == 512 || size == 1024 || size == 4096, "block 0 gives an impossible block size");
  require(start.size() >= std::size_t{2} * size, "block 1 is cut short");
  const std::string_view block = start.substr(size, size);
  header.has_checksums = dialect.u16(block, 14) != 0 || sums_to_zero(block);
  require(!header.has_checksums || sums_to_zero(block), "block 1 fails its checksum");
  require(!header.has_checksums || dialect.u16(start, 16) == 0 || sums_to_zero(start.substr(0, size)),
          "block 0 fails its checksum");
  dialect.version = dialect.u32(block, 20);
  header.sequence = dialect.u32(block, 8);
  if (dialect.version == 0 && header.sequence == 0) return std::nullopt;
  require(has_signature(block, 1) && dialect.u32(block, 4) == 1, "block 1 is not a log's header");
  if (dialect.version < Dialect::kRelease11R2 || dialect.version >> 24U > kNewestRelease) {
    throw Malformed(std::format("block 1 gives COMPATIBLE {}, and only 11.2 to {} can be read",
                                dialect.version >> 24U, kNewestRelease));
  }
  header.database_id = dialect.u32(block, 24);
  header.end_block = dialect.u32(block, 156);
  header.resetlogs_id = dialect.u32(block, 160);
  header.thread = dialect.u16(block, 176);
  header.first_scn = dialect.scn(block, 180);
  header.next_scn = header.end_block == UINT32_MAX ? kNoScn : dialect.scn(block, 192);
  require(
      !header.is_finished() || (header.end_block >= kFirstRedoBlock && header.first_scn <= header.next_scn),
      "block 1 gives an end before the start");
  return header;
}

bool LogHeader::is_written(std::string_view block, std::uint32_t number) const {
  const std::uint32_t its_sequence = dialect.u32(block, 8);
  if (its_sequence < sequence) return false;
  require(!has_checksums || sums_to_zero(block), "it fails its checksum");
  require(its_sequence == sequence, "it is of a later log");
  require(has_signature(block, 1) && dialect.u32(block, 4) == number, "it has another block's header");
  return true;
}

}  // namespace tc::oracle
