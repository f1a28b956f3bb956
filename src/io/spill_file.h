#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "io/checked_file.h"

namespace tc {

constexpr std::string_view kSpillFix =
    "Set spill_dir to a folder that this user can write, with room for the largest transaction.";

/// A private file with no name, so that nothing of it outlives the process, however that ends.
class SpillFile : public CheckedFile {
 public:
  /// Creates `directory` if it is missing.
  explicit SpillFile(const std::filesystem::path& directory);

  /// Those that this process makes from now on, as they may get values that are to be hidden.
  static void encrypt_all();
};

/// Spill files that many share, for pieces that are not worth a file each. A file goes with its last piece.
/// Safe on any thread.
class SharedSpill {
  struct Shared;

 public:
  struct Piece {
    std::shared_ptr<Shared> shared;
    std::uint64_t start = 0;

    void read(std::uint64_t offset, std::span<char> into) const;
  };

  [[nodiscard]] Piece add(const std::filesystem::path& directory, std::string_view bytes);

 private:
  std::mutex mutex_;
  std::weak_ptr<Shared> latest_;
};

}  // namespace tc
