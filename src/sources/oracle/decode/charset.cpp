#include "sources/oracle/decode/charset.h"

#include <absl/strings/match.h>
#include <simdutf.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

namespace tc::oracle {
namespace {

constexpr std::uint16_t kAsciiId = 1;
/// Oracle's UTF8, which has each half of a surrogate pair in three bytes of its own.
constexpr std::uint16_t kCesu8Id = 871;
constexpr std::uint16_t kUtf8Id = 873;
constexpr std::uint16_t kUtf16Id = 2000;

// Oracle maps Japanese signs as Windows does. Only the sets named TILDE do so for the wave dash, the first.
constexpr auto kEucSigns = std::to_array<Encoding::Variant>({{0xA1C1, "\uFF5E"},
                                                             {0xA1C2, "\u2225"},
                                                             {0xA1DD, "\uFF0D"},
                                                             {0xA1F1, "\uFFE0"},
                                                             {0xA1F2, "\uFFE1"},
                                                             {0xA2CC, "\uFFE2"}});

struct KnownCharset {
  std::uint16_t id;
  std::string_view name;
  /// Empty where no table is needed.
  std::string_view iconv_name;
  std::size_t most_bytes = 1;
  std::span<const Encoding::Variant> variants;
};

constexpr auto kKnownCharsets = std::to_array<KnownCharset>({
    {kAsciiId, "US7ASCII", ""},
    {4, "US8PC437", "CP437"},
    {10, "WE8PC850", "CP850"},
    {28, "WE8PC858", "CP858"},
    {31, "WE8ISO8859P1", "ISO-8859-1"},
    {32, "EE8ISO8859P2", "ISO-8859-2"},
    {33, "SE8ISO8859P3", "ISO-8859-3"},
    {34, "NEE8ISO8859P4", "ISO-8859-4"},
    {35, "CL8ISO8859P5", "ISO-8859-5"},
    {36, "AR8ISO8859P6", "ISO-8859-6"},
    {37, "EL8ISO8859P7", "ISO-8859-7"},
    {38, "IW8ISO8859P8", "ISO-8859-8"},
    {39, "WE8ISO8859P9", "ISO-8859-9"},
    {40, "NE8ISO8859P10", "ISO-8859-10"},
    {41, "TH8TISASCII", "CP874"},
    {45, "VN8MSWIN1258", "CP1258"},
    {46, "WE8ISO8859P15", "ISO-8859-15"},
    {47, "BLT8ISO8859P13", "ISO-8859-13"},
    {48, "CEL8ISO8859P14", "ISO-8859-14"},
    {51, "CL8KOI8U", "KOI8-U"},
    {150, "EE8PC852", "CP852"},
    {152, "RU8PC866", "CP866"},
    {170, "EE8MSWIN1250", "CP1250"},
    {171, "CL8MSWIN1251", "CP1251"},
    {174, "EL8MSWIN1253", "CP1253"},
    {175, "IW8MSWIN1255", "CP1255"},
    {177, "TR8MSWIN1254", "CP1254"},
    {178, "WE8MSWIN1252", "CP1252"},
    {179, "BLT8MSWIN1257", "CP1257"},
    {196, "CL8KOI8R", "KOI8-R"},
    {261, "WE8ROMAN8", "HP-ROMAN8"},
    {560, "AR8MSWIN1256", "CP1256"},
    {830, "JA16EUC", "EUC-JP", 3, std::span(kEucSigns).subspan(1)},
    {832, "JA16SJIS", "CP932", 2, std::span(kWindowsJapanese).subspan(1)},
    {837, "JA16EUCTILDE", "EUC-JP", 3, kEucSigns},
    {838, "JA16SJISTILDE", "CP932", 2, kWindowsJapanese},
    {840, "KO16KSC5601", "EUC-KR", 2},
    {846, "KO16MSWIN949", "CP949", 2},
    {850, "ZHS16CGB231280", "EUC-CN", 2},
    {852, "ZHS16GBK", "CP936", 2},
    {854, "ZHS32GB18030", "GB18030", 4},
    {860, "ZHT32EUC", "EUC-TW", 4},
    {865, "ZHT16BIG5", "BIG5", 2},
    {867, "ZHT16MSWIN950", "CP950", 2},
    {868, "ZHT16HKSCS", "BIG5-HKSCS", 2},
    {kCesu8Id, "UTF8", "", 3},
    {kUtf8Id, "AL32UTF8", "", 4},
    {kUtf16Id, "AL16UTF16", "", 4},
});

bool is_ascii_text(std::string_view text) { return simdutf::validate_ascii(text.data(), text.size()); }

/// The unit that the three bytes at the start of `text` hold, if it is a half of a surrogate pair.
std::optional<char16_t> cesu8_half(std::string_view text) {
  if (text.size() < 3 || text[0] != '\xED' || (text[1] & 0xE0) != 0xA0 || (text[2] & 0xC0) != 0x80)
    return std::nullopt;
  return static_cast<char16_t>(0xD000 | (text[1] & 0x3F) << 6 | (text[2] & 0x3F));
}

bool append_cesu8(std::string_view text, std::string& to) {
  if (append_utf8(text, to)) return true;
  std::string joined;
  for (std::size_t at = 0; at < text.size();) {
    const auto high = cesu8_half(text.substr(at));
    if (!high) {
      joined += text[at++];
      continue;
    }
    const std::array pair{*high, cesu8_half(text.substr(at + 3)).value_or(0)};
    if (!append_utf16({reinterpret_cast<const char*>(pair.data()), sizeof pair}, std::endian::native, joined))
      return false;
    at += 6;
  }
  return append_utf8(joined, to);
}

/// To AL16UTF16 or UTF8, from valid UTF-8.
std::string encode_by_units(std::string_view utf8, std::uint16_t id) {
  std::u16string units(utf8.size(), u'\0');
  units.resize(simdutf::convert_valid_utf8_to_utf16le(utf8.data(), utf8.size(), units.data()));
  std::string result;
  const auto add = [&](auto... bytes) { ((result += static_cast<char>(bytes)), ...); };
  for (const char16_t unit : units) {
    if (id == kUtf16Id) {
      add(unit >> 8, unit);
    } else if (unit < 0x80) {
      add(unit);
    } else if (unit < 0x800) {
      add(0xC0 | unit >> 6, 0x80 | (unit & 0x3F));
    } else {
      add(0xE0 | unit >> 12, 0x80 | (unit >> 6 & 0x3F), 0x80 | (unit & 0x3F));
    }
  }
  return result;
}

}  // namespace

Charset::Charset(std::uint16_t id, bool is_single_byte, std::optional<Encoding> encoding)
    : id_(id), is_single_byte_(is_single_byte), encoding_(std::move(encoding)) {}

const Charset* Charset::numbered(std::uint32_t id) {
  const auto* known = std::ranges::find(kKnownCharsets, id, &KnownCharset::id);
  if (known == kKnownCharsets.end()) return nullptr;
  static std::mutex mutex;
  static std::map<std::uint32_t, const Charset> made;
  const std::scoped_lock lock(mutex);
  if (!made.contains(id)) {
    std::optional<Encoding> encoding;
    if (!known->iconv_name.empty())
      encoding.emplace(std::string(known->iconv_name), known->most_bytes, known->variants);
    made.emplace(id, Charset(known->id, known->most_bytes == 1, std::move(encoding)));
  }
  return &made.at(id);
}

const Charset* Charset::named(std::string_view name) {
  for (const KnownCharset& known : kKnownCharsets) {
    if (absl::EqualsIgnoreCase(known.name, name)) return numbered(known.id);
  }
  return nullptr;
}

const Charset& Charset::of_lobs() const { return is_single_byte_ ? *this : *numbered(kUtf16Id); }

bool Charset::append(std::string_view text, std::string& to) const {
  if (id_ == kUtf8Id) return append_utf8(text, to);
  if (encoding_) return encoding_->append(text, to);
  if (id_ == kUtf16Id) return append_utf16(text, std::endian::big, to);
  if (id_ == kCesu8Id) return append_cesu8(text, to);
  if (!is_ascii_text(text)) return false;
  to += text;
  return true;
}

std::optional<std::string> Charset::encode(std::string_view utf8) const {
  if (encoding_) return encoding_->encode(utf8);
  if (id_ == kAsciiId ? !is_ascii_text(utf8) : !simdutf::validate_utf8(utf8.data(), utf8.size()))
    return std::nullopt;
  return id_ == kAsciiId || id_ == kUtf8Id ? std::string(utf8) : encode_by_units(utf8, id_);
}

}  // namespace tc::oracle
