#include "sources/oracle/log/log_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <format>

#include "io/file.h"

namespace tc::oracle {
namespace {

constexpr std::string_view kReadFix =
    "Let this user read the redo logs. With source.url, mount their folders and name them in "
    "source.path_map.";
constexpr std::string_view kDamageFix =
    "Put a sound copy of that log in its place. If there is none, run `twincommit resync --all`. If Oracle "
    "itself can read it, please report this.";

}  // namespace

LogFile::LogFile(std::filesystem::path path, bool is_online) : path_(std::move(path)) {
  fd_.reset(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (fd_.get() < 0) throw file_error("read", path_, errno, kReadFix);
  // A file system that refuses this has no cache of its own.
  if (is_online) ::fcntl(fd_.get(), F_SETFL, O_DIRECT);
}

std::string_view LogFile::start() {
  load(0, kLogHeaderBytes);
  return std::exchange(held_, {});
}

std::optional<LogHeader> LogFile::header() try {
  return LogHeader::parse(start());
} catch (const Malformed& fault) {
  throw Error(ErrorKind::corrupt,
              std::format("Cannot read the sequence or any redo of {}: {}.", path_.string(), fault.what()),
              std::string(kDamageFix));
}

void LogFile::load_ahead(std::uint64_t offset) {
  // Little at first, as the end of an online log is read again and again.
  load(offset / kPageBytes * kPageBytes, std::clamp(4 * held_.size(), 2 * kPageBytes, sizeof(Buffer)));
}

void LogFile::load(std::uint64_t offset, std::size_t bytes) {
  held_ = {};
  ssize_t count = 0;
  do {
    count = ::pread(fd_.get(), buffer_->bytes.data(), bytes / kPageBytes * kPageBytes,
                    static_cast<off_t>(offset));
  } while (count < 0 && errno == EINTR);
  if (count < 0) throw file_error("read", path_, errno, kReadFix);
  offset_ = offset;
  held_ = {buffer_->bytes.data(), static_cast<std::size_t>(count)};
}

Error damaged_log(const std::filesystem::path& path, std::uint16_t thread, std::uint32_t sequence,
                  std::uint32_t block, std::string_view what) {
  return {ErrorKind::corrupt,
          std::format("Cannot read {} (thread {}, sequence {}) at block {}: {}.", path.string(), thread,
                      sequence, block, what),
          std::string(kDamageFix)};
}

}  // namespace tc::oracle
