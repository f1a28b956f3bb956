#include "targets/lake/table_log.h"

#include <format>

namespace tc::lake {

std::string lsn_text(std::int64_t era, Position position) {
  return std::format("{:04X}{}", era, position.text());
}

}  // namespace tc::lake
