// From the encodings that text is stored in to UTF-8.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/encoding.h"

namespace tc::mssql {

/// The encoding of char, varchar and text. Safe on any thread.
class CodePage {
 public:
  /// By Windows' number for it. Lives as long as the process. Null if no collation uses it.
  [[nodiscard]] static const CodePage* numbered(std::uint32_t number);
  /// Null for a collation that is not known, or is only for Unicode types.
  [[nodiscard]] static const CodePage* of_collation(std::uint32_t collation);

  /// False, with nothing appended, if `text` is not valid.
  [[nodiscard]] bool append(std::string_view text, std::string& to) const;

 private:
  explicit CodePage(std::uint32_t number);

  /// None for UTF-8.
  std::optional<Encoding> encoding_;
};

/// False, with nothing appended, if `text` is not valid UTF-16.
[[nodiscard]] inline bool append_utf16(std::string_view text, std::string& to) {
  return tc::append_utf16(text, std::endian::little, to);
}

}  // namespace tc::mssql
