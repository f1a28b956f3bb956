// A log is an array of equal blocks. Block 0 describes the file, block 1 the log, and the rest hold redo.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sources/oracle/decode/dialect.h"

namespace tc::oracle {

constexpr std::uint32_t kBlockHeaderBytes = 16;
constexpr std::uint32_t kFirstRedoBlock = 2;
/// Holds blocks 0 and 1 of any log.
constexpr std::size_t kLogHeaderBytes = 8192;

struct LogHeader {
  Dialect dialect;
  std::uint32_t block_bytes = 0;
  std::uint32_t database_id = 0;
  std::uint32_t resetlogs_id = 0;
  std::uint16_t thread = 0;
  std::uint32_t sequence = 0;
  Scn first_scn = 0;
  /// Of the next log. kNoScn while this one is written.
  Scn next_scn = kNoScn;
  /// The first unused block, once it is finished.
  std::uint32_t end_block = 0;
  bool has_checksums = true;

  /// Of a file's first bytes. Nothing for a log that was never used. Throws Malformed.
  [[nodiscard]] static std::optional<LogHeader> parse(std::string_view start);

  [[nodiscard]] bool is_finished() const { return next_scn != kNoScn; }
  /// False if it still holds zeros or an earlier log's redo. Throws Malformed unless it is that or sound.
  [[nodiscard]] bool is_written(std::string_view block, std::uint32_t number) const;
};

}  // namespace tc::oracle
