// From the encodings that sources store text in to UTF-8. All of it is safe on any thread.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tc {

/// Each is false, with nothing appended, if `text` is not valid.
[[nodiscard]] bool append_utf8(std::string_view text, std::string& to);
[[nodiscard]] bool append_utf16(std::string_view text, std::endian order, std::string& to);

/// An encoding that extends ASCII. iconv fills a table once, and is asked again only for characters of more
/// than two bytes.
class Encoding {
 public:
  /// Where a product's table differs from iconv's. `code` is one byte, or two with the first one high.
  struct Variant {
    std::uint16_t code = 0;
    std::string_view character;
  };

  /// By iconv's name for it. A character has at most `most_bytes`. Throws if iconv lacks it.
  Encoding(std::string name, std::size_t most_bytes, std::span<const Variant> variants = {});

  /// False, with nothing appended, if `text` is not valid.
  [[nodiscard]] bool append(std::string_view text, std::string& to) const;
  /// The inverse of `append`, and slow. Nothing if it lacks one of the characters.
  [[nodiscard]] std::optional<std::string> encode(std::string_view utf8) const;

 private:
  /// Up to four bytes of UTF-8, as they lie in memory. Zero for none.
  using Character = std::uint32_t;

  /// Removes the first character of `text`, whose first byte is none by itself.
  [[nodiscard]] Character take_long(std::string_view& text) const;

  std::string name_;
  std::size_t most_bytes_;
  /// By byte, then by pair of bytes if there are those.
  std::vector<Character> characters_;
};

/// In CP932, where iconv follows JIS X 0208 and Windows does not. The first is the wave dash.
constexpr auto kWindowsJapanese = std::to_array<Encoding::Variant>({{0x8160, "\uFF5E"},
                                                                    {0x8161, "\u2225"},
                                                                    {0x817C, "\uFF0D"},
                                                                    {0x8191, "\uFFE0"},
                                                                    {0x8192, "\uFFE1"},
                                                                    {0x81CA, "\uFFE2"}});

}  // namespace tc
