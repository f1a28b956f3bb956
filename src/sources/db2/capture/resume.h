#pragma once

#include <string>

#include "sources/db2/live/log_reader.h"

namespace tc::db2 {

/// Checkpoint::resume
struct Resume {
  /// Throws a Gap if it is of another source.
  [[nodiscard]] static Resume parse(const std::string& text, const std::string& identity);
  [[nodiscard]] std::string text() const;

  std::string identity;
  /// The first record of the oldest open transaction.
  Lri from;
  /// The last that the log has been read across or after.
  Reuse reuse;
};

}  // namespace tc::db2
