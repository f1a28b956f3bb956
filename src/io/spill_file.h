#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "io/file_descriptor.h"

namespace tc {

/// A private file with no name, so that nothing of it outlives the process, however that ends.
class SpillFile {
 public:
  /// Creates `directory` if it is missing.
  explicit SpillFile(std::filesystem::path directory);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  /// Fills all of `into`.
  void read(std::uint64_t offset, std::span<char> into) const;
  void truncate(std::uint64_t size);

 private:
  [[noreturn]] void fail(std::string_view action, int code) const;

  std::filesystem::path directory_;
  FileDescriptor fd_;
  std::uint64_t size_ = 0;
};

}  // namespace tc
