#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/file_descriptor.h"
#include "model/error.h"
#include "sources/oracle/decode/block.h"

namespace tc::oracle {

/// One copy of a log, online or archived. Calls throw an Error that names it.
class LogFile {
 public:
  /// An online log is read past the cache, which can be stale on a network's file system.
  LogFile(std::filesystem::path path, bool is_online);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// As it is now. It lasts until the next call.
  [[nodiscard]] std::string_view start();
  [[nodiscard]] std::optional<LogHeader> header();
  /// Empty past the end of the file. It may come from an earlier reading, and lasts until the next call.
  [[nodiscard]] std::string_view block(std::uint32_t number, std::size_t block_bytes) {
    const std::uint64_t offset = std::uint64_t{number} * block_bytes;
    if (offset < offset_ || offset + block_bytes > offset_ + held_.size()) load_ahead(offset);
    return offset + block_bytes > offset_ + held_.size() ? "" : held_.substr(offset - offset_, block_bytes);
  }
  /// The next block comes from a new reading.
  void forget() { held_ = {}; }

 private:
  static constexpr std::size_t kPageBytes = 4096;
  struct alignas(kPageBytes) Buffer {
    std::array<char, 256 * kKiB> bytes;
  };

  void load_ahead(std::uint64_t offset);
  void load(std::uint64_t offset, std::size_t bytes);

  std::filesystem::path path_;
  FileDescriptor fd_;
  std::unique_ptr<Buffer> buffer_ = std::make_unique_for_overwrite<Buffer>();
  std::uint64_t offset_ = 0;
  std::string_view held_;
};

/// `what` is a clause, as of Malformed.
[[nodiscard]] Error damaged_log(const std::filesystem::path& path, std::uint16_t thread,
                                std::uint32_t sequence, std::uint32_t block, std::string_view what);

}  // namespace tc::oracle
