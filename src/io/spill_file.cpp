#include "io/spill_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <format>

#include "model/error.h"

namespace tc {

SpillFile::SpillFile(std::filesystem::path directory) : directory_(std::move(directory)) {
  std::error_code code;
  std::filesystem::create_directories(directory_, code);
  if (code) fail("create", code.value());
  std::string path = directory_ / "twincommit-XXXXXX";
  fd_.reset(::mkostemp(path.data(), O_CLOEXEC));
  if (fd_.get() < 0) fail("create", errno);
  ::unlink(path.c_str());
}

void SpillFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(size_));
    if (written < 0) fail("write", errno);
    size_ += static_cast<std::uint64_t>(written);
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void SpillFile::read(std::uint64_t offset, std::span<char> into) const {
  while (!into.empty()) {
    const ssize_t got = ::pread(fd_.get(), into.data(), into.size(), static_cast<off_t>(offset));
    if (got <= 0) fail("read", got < 0 ? errno : EIO);
    offset += static_cast<std::uint64_t>(got);
    into = into.subspan(static_cast<std::size_t>(got));
  }
}

void SpillFile::truncate(std::uint64_t size) {
  if (::ftruncate(fd_.get(), static_cast<off_t>(size)) != 0) fail("truncate", errno);
  size_ = size;
}

void SpillFile::fail(std::string_view action, int code) const {
  throw Error(code == ENOSPC || code == EDQUOT ? ErrorKind::transient : ErrorKind::needs_operator,
              std::format("Cannot {} a spill file in {}: {}.", action, directory_.string(),
                          std::generic_category().message(code)),
              "Set spill_dir to a folder that this user can write, with room for the largest transaction.");
}

}  // namespace tc
