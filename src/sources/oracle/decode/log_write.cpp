#include "sources/oracle/decode/log_write.h"

#include <algorithm>
#include <chrono>

namespace tc::oracle {
namespace {

constexpr std::uint32_t kRecordHeaderBytes = 24;
constexpr std::uint32_t kOpeningHeaderBytes = 68;
constexpr std::uint8_t kHoldsChanges = 0x01;
constexpr std::uint8_t kOpensWrite = 0x04;
/// A write's own word on where the next one starts is not believed beyond this.
constexpr Scn kLongestLeap = 1U << 24U;

}  // namespace

void LogWrite::reset(const LogHeader& header) {
  dialect_ = header.dialect;
  body_bytes_ = header.block_bytes - kBlockHeaderBytes;
  recycle(bytes_, 8 * kMiB);
  records_.clear();
  blocks_left_ = parts_ = parts_begun_ = 0;
}

bool LogWrite::add(std::string_view block) {
  const std::string_view body = block.substr(kBlockHeaderBytes);
  if (blocks_left_ == 0) begin_part(body);
  bytes_ += body;
  if (--blocks_left_ > 0) return false;
  split_part();
  if (parts_begun_ < parts_) return false;
  if (!std::ranges::is_sorted(records_)) std::ranges::sort(records_);
  const Scn last = records_.empty() ? bound_ : records_.back().scn;
  if (const Scn next = dialect_.scn(bytes_, 56); parts_ == 1 && next > last && next - last < kLongestLeap)
    bound_ = next;
  return true;
}

void LogWrite::begin_part(std::string_view body) {
  require((byte_at(body, 4) & kOpensWrite) != 0 && dialect_.u32(body, 0) >= kOpeningHeaderBytes,
          "no log write starts where one must");
  const Scn scn = dialect_.scn(body, 40);
  if (parts_begun_ == 0) parts_ = dialect_.u16(body, 26);
  require(dialect_.u16(body, 24) == parts_begun_ && dialect_.u16(body, 26) == parts_ && parts_begun_ < parts_,
          "the parts of a log write are out of order");
  bound_ = parts_begun_++ == 0 ? scn : std::min(bound_, scn);
  blocks_left_ = dialect_.u32(body, 28);
  part_start_ = bytes_.size();
  require(blocks_left_ > 0 && part_start_ + (std::size_t{blocks_left_} * body_bytes_) <= kMostBytes,
          "a log write is empty, or larger than 1 GiB");
}

void LogWrite::split_part() {
  const std::string_view bytes = bytes_;
  std::size_t block_end = part_start_;
  for (std::size_t at = part_start_; at < bytes.size();) {
    while (block_end <= at) block_end += body_bytes_;
    const std::uint32_t size = block_end - at < kRecordHeaderBytes ? 0 : dialect_.u32(bytes, at);
    if (size == 0) {
      at = block_end;
      continue;
    }
    const std::uint8_t flags = byte_at(bytes, at + 4);
    const std::uint32_t header = (flags & kOpensWrite) != 0 ? kOpeningHeaderBytes : kRecordHeaderBytes;
    require(size % 4 == 0 && size >= header && size <= bytes.size() - at,
            "a record of the log write that ends here has an impossible length");
    if ((flags & kHoldsChanges) != 0) {
      records_.push_back({.scn = Scn{dialect_.u16(bytes, at + 6)} << 32U | dialect_.u32(bytes, at + 8),
                          .sub_scn = dialect_.u16(bytes, at + 12),
                          .offset = static_cast<std::uint32_t>(at + header),
                          .size = size - header});
      // A record has only 48 bits of its SCN.
      Scn& scn = records_.back().scn;
      constexpr Scn kEra = Scn{1} << 48U;
      scn |= bound_ & ~(kEra - 1);
      if (scn + (kEra / 2) < bound_) scn += kEra;
    }
    at += size;
  }
}

std::int64_t LogWrite::clock_seconds() const {
  using namespace std::chrono;
  constexpr std::uint32_t kDay = 24 * 60 * 60;
  const std::uint32_t stamp = dialect_.u32(bytes_, 64);
  const std::uint32_t months = stamp / kDay / 31;
  const sys_days first(year(static_cast<int>(1988 + (months / 12))) / month((months % 12) + 1) / 1);
  return sys_seconds(first).time_since_epoch().count() + (stamp % (31 * kDay));
}

}  // namespace tc::oracle
