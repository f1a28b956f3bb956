#include "sources/postgres/decode/lsn.h"

#include <absl/strings/numbers.h>

namespace tc::pgsource {

std::string lsn_text(Lsn lsn) { return std::format("{:X}/{:X}", lsn >> 32U, lsn & UINT32_MAX); }

Lsn parse_lsn(std::string_view text) {
  const std::size_t slash = text.find('/');
  std::uint32_t high = 0;
  std::uint32_t low = 0;
  if (slash == std::string_view::npos || !absl::SimpleHexAtoi(text.substr(0, slash), &high) ||
      !absl::SimpleHexAtoi(text.substr(slash + 1), &low)) {
    throw malformed("a malformed log position");
  }
  return (Lsn{high} << 32U) | low;
}

}  // namespace tc::pgsource
