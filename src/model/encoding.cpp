#include "model/encoding.h"

#include <iconv.h>
#include <simdutf.h>

#include <algorithm>
#include <array>
#include <format>
#include <memory>

#include "model/bytes.h"
#include "model/error.h"

namespace tc {
namespace {

constexpr std::uint64_t kHighBits = 0x8080'8080'8080'8080;
constexpr const char* kIconvUtf8 = "UTF-8";

class Converter {
 public:
  Converter(const std::string& from, const std::string& to) {
    iconv_t opened = iconv_open(to.c_str(), from.c_str());
    if (reinterpret_cast<std::intptr_t>(opened) == -1)
      throw Error(ErrorKind::needs_operator,
                  std::format("The iconv library cannot convert from {} to {}.", from, to),
                  "Build TwinCommit with GNU libiconv.");
    iconv_.reset(opened);
  }

  /// Empty if `bytes` are not valid, or give more than four.
  [[nodiscard]] std::string convert(std::string bytes) const {
    std::array<char, 4> result{};
    char* in = bytes.data();
    char* out = result.data();
    std::size_t in_left = bytes.size();
    std::size_t out_left = result.size();
    iconv(iconv_.get(), &in, &in_left, &out, &out_left);
    // Hebrew and Vietnamese letters are held back, in case an accent follows.
    iconv(iconv_.get(), nullptr, nullptr, &out, &out_left);
    return {result.data(), in_left == 0 ? out : result.data()};
  }

 private:
  std::unique_ptr<void, decltype(&iconv_close)> iconv_{nullptr, iconv_close};
};

std::uint32_t packed_character(std::string_view utf8) {
  std::uint32_t character = 0;
  std::ranges::copy(utf8, reinterpret_cast<char*>(&character));
  return character;
}

/// Whether no 8 bytes of `text` have a bit of `mask`. Most values are too short to repay a call to simdutf.
bool lacks_bits(std::string_view text, std::uint64_t mask) {
  std::uint64_t seen = 0;
  std::size_t at = 0;
  for (; at + 8 <= text.size(); at += 8) seen |= from_bytes<std::uint64_t>({&text[at], 8});
  for (; at < text.size(); ++at) seen |= std::uint64_t{static_cast<unsigned char>(text[at])} << (at % 8 * 8);
  return (seen & mask) == 0;
}

}  // namespace

bool append_utf8(std::string_view text, std::string& to) {
  if (!lacks_bits(text, kHighBits) && !simdutf::validate_utf8(text.data(), text.size())) return false;
  to += text;
  return true;
}

bool append_utf16(std::string_view text, std::endian order, std::string& to) {
  constexpr std::size_t kShortUnits = 16;
  if (text.size() % 2 != 0) return false;
  const bool is_big = order == std::endian::big;
  const std::size_t units = text.size() / 2;
  const std::size_t start = to.size();
  if (units <= kShortUnits && lacks_bits(text, is_big ? 0x80FF'80FF'80FF'80FF : 0xFF80'FF80'FF80'FF80)) {
    to.resize_and_overwrite(start + units, [&](char* out, std::size_t) {
      for (std::size_t at = 0; at < units; ++at) out[start + at] = text[(2 * at) + (is_big ? 1 : 0)];
      return start + units;
    });
    return true;
  }
  to.resize_and_overwrite(start + (3 * units), [&](char* out, std::size_t) {
    const auto* in = reinterpret_cast<const char16_t*>(text.data());
    return start + (is_big ? simdutf::convert_utf16be_to_utf8(in, units, out + start)
                           : simdutf::convert_utf16le_to_utf8(in, units, out + start));
  });
  return to.size() > start;
}

Encoding::Encoding(std::string name, std::size_t most_bytes, std::span<const Variant> variants)
    : name_(std::move(name)), most_bytes_(most_bytes), characters_(most_bytes > 1 ? 0x10000 : 0x100) {
  const Converter converter(name_, kIconvUtf8);
  for (unsigned code = 0x80; code < 0x100; ++code) {
    const auto byte = static_cast<char>(code);
    characters_[code] = packed_character(converter.convert({byte}));
    if (characters_[code] != 0) continue;
    // Windows gives these holes the control character of the same number.
    if (most_bytes == 1 && code < 0xA0) characters_[code] = packed_character(std::string{'\xC2', byte});
    for (unsigned second = 0x40; most_bytes > 1 && second < 0x100; ++second)
      characters_[(code * 0x100) + second] =
          packed_character(converter.convert({byte, static_cast<char>(second)}));
  }
  for (const Variant& variant : variants) characters_.at(variant.code) = packed_character(variant.character);
}

bool Encoding::append(std::string_view text, std::string& to) const {
  if (lacks_bits(text, kHighBits)) {
    to += text;
    return true;
  }
  const std::size_t start = to.size();
  while (!text.empty()) {
    const auto code = static_cast<unsigned char>(text.front());
    Character character = code < 0x80 ? code : characters_[code];
    if (code < 0x80 || character != 0) {
      text.remove_prefix(1);
    } else if (character = take_long(text); character == 0) {
      to.resize(start);
      return false;
    }
    to += static_cast<char>(character);
    while ((character >>= 8U) != 0) to += static_cast<char>(character);
  }
  return true;
}

Encoding::Character Encoding::take_long(std::string_view& text) const {
  if (most_bytes_ < 2 || text.size() < 2) return 0;
  std::size_t size = 2;
  Character character = characters_[load_big_endian<std::uint16_t>(text.begin())];
  while (character == 0 && size < std::min(most_bytes_, text.size()))
    character = packed_character(Converter(name_, kIconvUtf8).convert(std::string(text.substr(0, ++size))));
  text.remove_prefix(size);
  return character;
}

std::optional<std::string> Encoding::encode(std::string_view utf8) const {
  if (!simdutf::validate_utf8(utf8.data(), utf8.size())) return std::nullopt;
  const Converter converter(kIconvUtf8, name_);
  std::string result;
  for (std::size_t at = 0, size = 0; at < utf8.size(); at += size) {
    size = static_cast<std::size_t>(std::max(1, std::countl_one(static_cast<unsigned char>(utf8[at]))));
    const std::string character(utf8.substr(at, size));
    std::string bytes = size == 1 ? character : converter.convert(character);
    // iconv knows which of two codes for a character is the usual one, but not the variants.
    if (std::string again; !append(bytes, again) || again != character) {
      const auto found = std::ranges::find(characters_, packed_character(character));
      if (found == characters_.end()) return std::nullopt;
      bytes.clear();
      append_big_endian(bytes, static_cast<std::uint16_t>(found - characters_.begin()));
      if (bytes.front() == '\0') bytes.erase(0, 1);
    }
    result += bytes;
  }
  return result;
}

}  // namespace tc
