#include "io/spill_file.h"

#include <fcntl.h>

#include <atomic>

#include "model/bytes.h"

namespace tc {
namespace {

std::atomic<bool>& is_encrypting() {
  static std::atomic<bool> flag = false;
  return flag;
}

std::filesystem::path made(const std::filesystem::path& directory) {
  std::error_code code;
  std::filesystem::create_directories(directory, code);
  if (code) throw file_error("create", directory, code.value(), kSpillFix);
  return directory;
}

}  // namespace

void SpillFile::encrypt_all() { is_encrypting() = true; }

SpillFile::SpillFile(const std::filesystem::path& directory)
    : CheckedFile(made(directory) / ("twincommit-" + unique_name()), O_RDWR | O_CREAT | O_EXCL,
                  is_encrypting() ? std::optional(PageCipher()) : std::nullopt) {
  unlink();
}

struct SharedSpill::Shared {
  explicit Shared(const std::filesystem::path& directory) : file(directory) {}

  std::mutex mutex;
  SpillFile file;
};

void SharedSpill::Piece::read(std::uint64_t offset, std::span<char> into) const {
  const std::scoped_lock lock(shared->mutex);
  shared->file.read(start + offset, into);
}

SharedSpill::Piece SharedSpill::add(const std::filesystem::path& directory, std::string_view bytes) {
  // One piece can keep this much on disk.
  constexpr std::uint64_t kFullBytes = 16 * kMiB;
  const std::scoped_lock lock(mutex_);
  // After a failure it takes no more.
  std::shared_ptr<Shared> shared = std::exchange(latest_, {}).lock();
  if (!shared) shared = std::make_shared<Shared>(directory);
  const std::scoped_lock file_lock(shared->mutex);
  const std::uint64_t start = shared->file.size();
  shared->file.append(bytes);
  if (shared->file.size() < kFullBytes) latest_ = shared;
  return {.shared = shared, .start = start};
}

}  // namespace tc
