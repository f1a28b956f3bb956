#include "io/checked_file.h"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <format>

#include "io/spill_file.h"
#include "model/bytes.h"

namespace tc {
namespace {

/// Small, as a lookup in a key index reads only about this much.
constexpr std::size_t kPageBytes = kKiB;
constexpr std::size_t kContentBytes = kPageBytes - sizeof(std::uint64_t);
/// In one call to the system.
constexpr std::size_t kMostPages = 64;

std::uint64_t pages_for(std::uint64_t bytes) { return (bytes + kContentBytes - 1) / kContentBytes; }

std::uint64_t hash_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace

CheckedFile::CheckedFile(const std::filesystem::path& path, int flags, std::optional<PageCipher> cipher)
    : path_(path),
      file_(path, flags, 0600, kSpillFix),
      cipher_(cipher),
      seed_(hash_of(path.filename().native())),
      paged_bytes_(file_.size() / kPageBytes * kContentBytes) {}

std::uint64_t CheckedFile::stored_size(std::uint64_t bytes) { return pages_for(bytes) * kPageBytes; }

void CheckedFile::append(std::string_view bytes) {
  std::string pages;
  pages.reserve(std::min(kMostPages, (tail_.size() + bytes.size()) / kContentBytes) * kPageBytes);
  while (tail_.size() + bytes.size() >= kContentBytes) {
    const std::size_t start = pages.size();
    pages.append(tail_).append(bytes.substr(0, kContentBytes - tail_.size()));
    bytes.remove_prefix(kContentBytes - tail_.size());
    tail_.clear();
    pages += bytes_of(checksum(std::string_view(pages).substr(start), paged_bytes_ / kContentBytes));
    paged_bytes_ += kContentBytes;
    if (pages.size() == kMostPages * kPageBytes) write_pages(pages);
  }
  write_pages(pages);
  tail_ += bytes;
}

void CheckedFile::write_pages(std::string& pages) {
  const std::uint64_t first = (paged_bytes_ / kContentBytes) - (pages.size() / kPageBytes);
  if (cipher_) cipher_->apply(PageCipher::Way::encrypt, pages, kPageBytes, first);
  file_.append(pages);
  pages.clear();
}

void CheckedFile::seal() {
  if (!tail_.empty()) append(std::string(kContentBytes - tail_.size(), '\0'));
}

void CheckedFile::read(std::uint64_t offset, std::span<char> into) const {
  if (offset + into.size() > size()) throw damaged();
  std::array<char, kMostPages * kPageBytes> buffer;
  while (!into.empty() && offset < paged_bytes_) {
    std::uint64_t page = offset / kContentBytes;
    const std::uint64_t end = pages_for(std::min(offset + into.size(), paged_bytes_));
    const std::span span = std::span(buffer).first(std::min(end - page, kMostPages) * kPageBytes);
    file_.read(page * kPageBytes, span);
    if (cipher_) cipher_->apply(PageCipher::Way::decrypt, span, kPageBytes, page);
    for (std::string_view pages(span.data(), span.size()); !pages.empty(); pages.remove_prefix(kPageBytes)) {
      const std::string_view content = pages.substr(0, kContentBytes);
      if (from_bytes<std::uint64_t>(pages.substr(kContentBytes)) != checksum(content, page++))
        throw damaged();
      const std::size_t copied = content.copy(into.data(), into.size(), offset % kContentBytes);
      offset += copied;
      into = into.subspan(copied);
    }
  }
  if (!into.empty()) tail_.copy(into.data(), into.size(), offset - paged_bytes_);
}

void CheckedFile::truncate(std::uint64_t size) {
  if (size >= paged_bytes_) return tail_.resize(size - paged_bytes_);
  std::string tail(size % kContentBytes, '\0');
  read(size - tail.size(), tail);
  file_.truncate(size / kContentBytes * kPageBytes);
  paged_bytes_ = size - tail.size();
  tail_ = std::move(tail);
}

void CheckedFile::unlink() const { ::unlink(path_.c_str()); }

std::uint64_t CheckedFile::checksum(std::string_view content, std::uint64_t page) const {
  return hash_of(content) + seed_ + page;
}

Error CheckedFile::damaged() const {
  unlink();
  return {ErrorKind::transient,
          std::format("A file in {} does not hold what was written to it.", path_.parent_path().string()),
          "Its content is made again. If this goes on, check that disk, or set spill_dir to another."};
}

}  // namespace tc
