// One write of the log writer (an LWN): a run of blocks in one or more parts, whose records lie in no order.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sources/oracle/decode/block.h"

namespace tc::oracle {

/// A record that holds changes.
struct RecordRef {
  Scn scn = 0;
  std::uint16_t sub_scn = 0;
  /// Of its vectors, in LogWrite::bytes.
  std::uint32_t offset = 0;
  std::uint32_t size = 0;

  auto operator<=>(const RecordRef&) const = default;
};

/// Whatever adds to it throws Malformed.
class LogWrite {
 public:
  /// Far above any log buffer's share.
  static constexpr std::size_t kMostBytes = 1024 * kMiB;

  void reset(const LogHeader& header);
  /// Takes the next sound block. True once the write is whole.
  bool add(std::string_view block);

  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  /// In the order in which they took effect.
  [[nodiscard]] const std::vector<RecordRef>& records() const { return records_; }
  [[nodiscard]] std::string_view vectors(const RecordRef& record) const {
    return {bytes_.data() + record.offset, record.size};
  }
  /// Counted from the write's first.
  [[nodiscard]] std::uint32_t block_of(const RecordRef& record) const { return record.offset / body_bytes_; }
  /// No later write of the thread has a record below it.
  [[nodiscard]] Scn bound() const { return bound_; }
  /// The host's wall clock, as seconds since 1970.
  [[nodiscard]] std::int64_t clock_seconds() const;

 private:
  void begin_part(std::string_view body);
  void split_part();

  Dialect dialect_;
  std::uint32_t body_bytes_ = 0;
  /// The blocks without their headers.
  std::string bytes_;
  std::vector<RecordRef> records_;
  std::size_t part_start_ = 0;
  std::uint32_t blocks_left_ = 0;
  std::uint16_t parts_ = 0;
  std::uint16_t parts_begun_ = 0;
  Scn bound_ = 0;
};

}  // namespace tc::oracle
