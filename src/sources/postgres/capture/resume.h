#pragma once

#include <string>

#include "sources/postgres/decode/wire.h"

namespace tc::pgsource {

/// The content of Checkpoint::resume: which log the position is in, and what stands there.
struct Resume {
  std::string system;
  Oid database = 0;
  std::int64_t timeline = 0;
  std::string publication_stamp;

  /// The checkpoint's commit; all zero for a new slot. A restored server can use the same LSN and id again.
  Lsn commit_lsn = 0;
  Xid xid = 0;
  std::int64_t commit_time_us = 0;

  /// As SourceTable::database.
  [[nodiscard]] std::string source() const { return system + '/' + std::to_string(database); }
  [[nodiscard]] std::string text() const;
  [[nodiscard]] static Resume parse(const std::string& text);
};

}  // namespace tc::pgsource
