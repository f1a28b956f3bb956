#pragma once

#include <concepts>
#include <cstdint>
#include <format>
#include <string_view>

#include "model/bytes.h"
#include "model/error.h"
#include "model/value_text.h"

namespace tc::pgsource {

using Oid = std::uint32_t;
using Lsn = std::uint64_t;
using Xid = std::uint32_t;

[[nodiscard]] inline Error malformed(std::string_view what) {
  return {
      ErrorKind::corrupt, std::format("The source sent {}.", what),
      "Make sure that no proxy or pooler stands between TwinCommit and the source. If none does, report this "
      "as a bug."};
}

/// Reads the fields of one message. Reading past its end throws `corrupt`.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(std::size_t size) {
    if (size > rest_.size()) throw malformed("a message that is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <std::integral T>
  T number() {
    return load_big_endian<T>(bytes(sizeof(T)).begin());
  }
  char tag() { return number<char>(); }
  /// Up to a zero byte.
  std::string_view text() {
    const std::string_view taken = bytes(rest_.find('\0'));
    rest_.remove_prefix(1);
    return taken;
  }
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace tc::pgsource
