#pragma once

#include <string>

#include "io/file_descriptor.h"

namespace tc {

/// Changes each time the machine starts.
[[nodiscard]] std::string boot_id();

/// Lets other processes on this machine see at once that its holder is gone, however that ended.
class ProcessMark {
 public:
  ProcessMark();

  /// To be handed to `is_gone`.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// False also if the mark is of another machine or container, where it cannot tell.
  [[nodiscard]] static bool is_gone(const std::string& text);

 private:
  std::string text_;
  FileDescriptor socket_;
};

}  // namespace tc
