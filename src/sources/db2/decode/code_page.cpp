#include "sources/db2/decode/code_page.h"

#include <simdutf.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

namespace tc::db2 {
namespace {

struct KnownCodePage {
  std::uint16_t number;
  /// Empty where no table is needed.
  std::string_view iconv_name;
  std::size_t most_bytes = 1;
  /// Another number for it: its double-byte half, which graphic columns have, or its edition with the euro.
  std::uint16_t alias = 0;
};

constexpr auto kKnownCodePages = std::to_array<KnownCodePage>({
    {437, "CP437"},
    {737, "CP737"},
    {813, "ISO-8859-7"},
    {819, "ISO-8859-1"},
    {850, "CP850"},
    {852, "CP852"},
    {855, "CP855"},
    {857, "CP857"},
    {858, "CP858"},
    {860, "CP860"},
    {862, "CP862"},
    {863, "CP863"},
    {866, "CP866"},
    {869, "CP869"},
    {874, "CP874"},
    {878, "KOI8-R"},
    {912, "ISO-8859-2"},
    {915, "ISO-8859-5"},
    {916, "ISO-8859-8"},
    {920, "ISO-8859-9"},
    {921, "ISO-8859-13"},
    {923, "ISO-8859-15"},
    {943, "CP932", 2, 941},
    {950, "CP950", 2, 947},
    {954, "EUC-JP", 3},
    {964, "EUC-TW", 4},
    {970, "EUC-KR", 2, 971},
    {1051, "HP-ROMAN8"},
    {1089, "ISO-8859-6"},
    {1168, "KOI8-U"},
    {kUtf16CodePage, ""},
    {kUtf8CodePage, ""},
    {1250, "CP1250", 1, 5346},
    {1251, "CP1251", 1, 5347},
    {1252, "CP1252", 1, 5348},
    {1253, "CP1253", 1, 5349},
    {1254, "CP1254", 1, 5350},
    {1255, "CP1255", 1, 5351},
    {1256, "CP1256", 1, 5352},
    {1257, "CP1257", 1, 5353},
    {1258, "CP1258", 1, 5354},
    {1363, "CP949", 2, 1362},
    {1383, "EUC-CN", 2, 1382},
    {1386, "CP936", 2, 1385},
    {1392, "GB18030", 4, 5488},
});

}  // namespace

const CodePage* CodePage::numbered(std::uint16_t number) {
  const auto* known = std::ranges::find_if(kKnownCodePages, [&](const KnownCodePage& page) {
    return page.number == number || page.alias == number;
  });
  if (number == 0 || known == kKnownCodePages.end()) return nullptr;
  static std::mutex mutex;
  static std::map<std::uint16_t, const CodePage> made;
  const std::scoped_lock lock(mutex);
  if (!made.contains(known->number)) {
    CodePage page(number == kUtf16CodePage);
    if (!known->iconv_name.empty()) page.encoding_.emplace(std::string(known->iconv_name), known->most_bytes);
    made.emplace(known->number, std::move(page));
  }
  return &made.at(known->number);
}

std::optional<std::string> CodePage::encode(std::string_view utf8) const {
  if (encoding_) return encoding_->encode(utf8);
  if (!simdutf::validate_utf8(utf8.data(), utf8.size())) return std::nullopt;
  if (!is_utf16_) return std::string(utf8);
  std::u16string units(utf8.size(), u'\0');
  units.resize(simdutf::convert_valid_utf8_to_utf16be(utf8.data(), utf8.size(), units.data()));
  return std::string(reinterpret_cast<const char*>(units.data()), 2 * units.size());
}

}  // namespace tc::db2
