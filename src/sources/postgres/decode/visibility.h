#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sources/postgres/decode/wire.h"

namespace tc::pgsource {

/// Transaction ids wrap around, and the server keeps those in use within 2^31 of each other.
[[nodiscard]] inline bool precedes(Xid earlier, Xid later) {
  return static_cast<std::int32_t>(earlier - later) < 0;
}

/// From `first` up to `end`, without that. `xid` may be of any age, as that of a frozen row is.
[[nodiscard]] inline bool is_within(Xid xid, Xid first, Xid end) {
  return precedes(first, end) && xid - first < end - first;
}

/// Which transactions a snapshot sees. The order of commits in the log does not tell: a transaction becomes
/// visible some time after it is logged.
class Visibility {
 public:
  Visibility() = default;
  /// From the text of pg_current_snapshot().
  explicit Visibility(std::string_view text);

  /// For a top-level transaction that committed.
  [[nodiscard]] bool sees(Xid xid) const;
  /// Every transaction before this one had ended. It does not wrap around.
  [[nodiscard]] std::uint64_t horizon() const { return xmin_; }
  /// It sees none from this one on.
  [[nodiscard]] Xid next_xid() const { return xmax_; }

 private:
  std::uint64_t xmin_ = 0;
  Xid xmax_ = 0;
  std::vector<Xid> running_;
};

}  // namespace tc::pgsource
