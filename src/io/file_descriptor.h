#pragma once

#include <unistd.h>

#include <utility>

namespace tc {

/// Closes what it owns.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  ~FileDescriptor() { reset(-1); }
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;

  void reset(int fd) {
    if (const int old = std::exchange(fd_, fd); old >= 0) ::close(old);
  }
  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_ = -1;
};

}  // namespace tc
