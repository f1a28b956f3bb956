// Between Db2's code pages and UTF-8.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/encoding.h"

namespace tc::db2 {

constexpr std::uint16_t kUtf16CodePage = 1200;
constexpr std::uint16_t kUtf8CodePage = 1208;

/// Safe on any thread.
class CodePage {
 public:
  /// By IBM's number for it. Lives as long as the process. Null if it is not known.
  [[nodiscard]] static const CodePage* numbered(std::uint16_t number);

  /// False, with nothing appended, if `text` is not valid.
  [[nodiscard]] bool append(std::string_view text, std::string& to) const {
    if (encoding_) return encoding_->append(text, to);
    return is_utf16_ ? append_utf16(text, std::endian::big, to) : append_utf8(text, to);
  }
  /// The inverse of `append`. Nothing if it lacks one of the characters.
  [[nodiscard]] std::optional<std::string> encode(std::string_view utf8) const;

 private:
  explicit CodePage(bool is_utf16) : is_utf16_(is_utf16) {}

  bool is_utf16_;
  /// None for the forms of Unicode.
  std::optional<Encoding> encoding_;
};

}  // namespace tc::db2
