#pragma once

#include <optional>
#include <string>

#include "io/file.h"
#include "io/page_cipher.h"

namespace tc {

/// Bytes of our own on the local disk, in pages that each end in a checksum. So what a disk gives back wrong
/// is an error, and never a wrong row. Reading is safe on any thread.
class CheckedFile {
 public:
  /// `flags` are open's. A file that is made is private to the user.
  CheckedFile(const std::filesystem::path& path, int flags, std::optional<PageCipher> cipher = {});

  /// The size on disk of a sealed file of that many bytes.
  [[nodiscard]] static std::uint64_t stored_size(std::uint64_t bytes);

  [[nodiscard]] bool is_encrypted() const { return cipher_.has_value(); }
  [[nodiscard]] std::uint64_t size() const { return paged_bytes_ + tail_.size(); }
  void append(std::string_view bytes);
  /// Fills the last page with zeros and writes it, for the file to be opened again.
  void seal();
  /// Fills all of `into`. A file that is damaged is removed.
  void read(std::uint64_t offset, std::span<char> into) const;
  void truncate(std::uint64_t size);

 protected:
  void unlink() const;

 private:
  /// Writes and clears those that end at `paged_bytes_`.
  void write_pages(std::string& pages);
  [[nodiscard]] std::uint64_t checksum(std::string_view content, std::uint64_t page) const;
  [[nodiscard]] Error damaged() const;

  std::filesystem::path path_;
  File file_;
  std::optional<PageCipher> cipher_;
  /// Makes another file's page fail here.
  std::uint64_t seed_;
  std::uint64_t paged_bytes_;
  /// What does not yet fill a page.
  std::string tail_;
};

}  // namespace tc
