#include "targets/lake/table_log.h"

#include <format>

namespace tc::lake {

std::string lsn_text(std::int64_t era, Position position) {
  return std::format("{:04X}{}", era, position.text());
}

Stamp TableLog::restamped(std::int64_t epoch) const {
  Stamp stamp = stamp_.value_or(Stamp());
  stamp.epoch = epoch;
  if (has_foreign_changes_) stamp.whole_from_seq = stamp.next_seq;
  return stamp;
}

}  // namespace tc::lake
