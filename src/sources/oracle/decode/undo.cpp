#include "sources/oracle/decode/undo.h"

#include <cstdlib>
#include <ranges>

namespace tc::oracle {

std::optional<std::int64_t> end_seconds(const Vector& end, std::int64_t clock_seconds) {
  constexpr std::int64_t kFurthestZoneSeconds = std::int64_t{15} * 3600;
  const std::string_view last = end.fields()[end.fields().left()];
  if (last.size() != 4) return std::nullopt;
  const std::int64_t seconds = end.dialect().u32(last, 0);
  return std::abs(seconds - clock_seconds) < kFurthestZoneSeconds ? std::optional(seconds) : std::nullopt;
}

std::string join_undo(const Fields& head, const std::vector<std::string>& fragments) {
  const Dialect& dialect = head.dialect();
  std::vector<std::string> joined;
  for (Fields fields = head; !fields.empty();) joined.emplace_back(fields.next());
  std::uint16_t flags = UndoEntry(head[2], dialect).flags;
  for (const std::string& fragment : fragments | std::views::reverse) {
    require((flags & UndoEntry::kTail) == 0, "split undo has two tails");
    Fields fields(fragment, dialect);
    fields.next();
    const UndoEntry entry(fields.next(), dialect);
    if ((flags & UndoEntry::kFieldGoesOn) != 0) joined.back() += fields.next();
    while (!fields.empty()) joined.emplace_back(fields.next());
    flags = entry.flags;
  }
  require((flags & UndoEntry::kTail) != 0, "split undo lacks its tail");
  return Fields::pack(joined, dialect);
}

}  // namespace tc::oracle
