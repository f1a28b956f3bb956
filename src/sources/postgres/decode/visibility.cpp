#include "sources/postgres/decode/visibility.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace tc::pgsource {

Visibility::Visibility(std::string_view text) {
  std::vector<std::uint64_t> numbers;
  for (const std::string_view part : absl::StrSplit(text, absl::ByAnyChar(":,"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(part, &numbers.emplace_back())) throw malformed("a malformed snapshot");
  }
  if (numbers.size() < 2) throw malformed("a malformed snapshot");
  xmin_ = numbers[0];
  xmax_ = static_cast<Xid>(numbers[1]);
  for (std::size_t at = 2; at < numbers.size(); ++at) running_.push_back(static_cast<Xid>(numbers[at]));
  std::ranges::sort(running_);
}

bool Visibility::sees(Xid xid) const {
  return precedes(xid, xmax_) && !std::ranges::binary_search(running_, xid);
}

}  // namespace tc::pgsource
