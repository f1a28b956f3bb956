#include "sources/sqlserver/decode/code_page.h"

#include <algorithm>
#include <array>
#include <format>
#include <initializer_list>
#include <map>
#include <mutex>

namespace tc::mssql {
namespace {

constexpr std::uint32_t kUtf8 = 65'001;

/// The code page of a SQL collation, which has its sort order in the id's top byte. Zero if not known.
std::uint32_t code_page_of_sort_order(std::uint32_t order) {
  struct Range {
    std::uint32_t first;
    std::uint32_t last;
    std::uint32_t code_page;
  };
  constexpr auto kRanges = std::to_array<Range>({{30, 34, 437},
                                                 {40, 44, 850},
                                                 {49, 49, 850},
                                                 {51, 54, 1252},
                                                 {55, 61, 850},
                                                 {80, 96, 1250},
                                                 {104, 108, 1251},
                                                 {112, 114, 1253},
                                                 {120, 122, 1253},
                                                 {124, 124, 1253},
                                                 {128, 130, 1254},
                                                 {136, 138, 1255},
                                                 {144, 146, 1256},
                                                 {152, 160, 1257},
                                                 {183, 186, 1252},
                                                 {210, 219, 1252}});
  for (const Range& range : kRanges) {
    if (order >= range.first && order <= range.last) return range.code_page;
  }
  return 0;
}

/// The code page of a Windows collation, whose designator (8 is Latin1_General) is the id's low seven bits.
std::uint32_t code_page_of_designator(std::uint32_t designator) {
  const auto among = [&](std::initializer_list<std::uint32_t> list) {
    return std::ranges::contains(list, designator);
  };
  if (among({25})) return 874;
  if (among({16, 43, 48, 72, 73})) return 932;
  if (among({36, 46, 49, 50, 67, 68})) return 936;
  if (among({17, 64})) return 949;
  if (among({3, 47, 51, 52, 62, 65, 66, 69, 70})) return 950;
  if (among({4, 13, 19, 20, 22, 23, 24, 28, 42, 76, 78, 88})) return 1250;
  if (among({6, 21, 27, 55, 57, 58, 77, 79, 84, 100})) return 1251;
  if (among({5, 8, 9, 10, 11, 14, 15, 38, 40, 41, 45, 63, 71, 74, 75, 82, 83, 86, 87, 93, 96, 97}))
    return 1252;
  if (among({7})) return 1253;
  if (among({26, 56, 99})) return 1254;
  if (among({12})) return 1255;
  if (among({1, 2, 37, 80, 81})) return 1256;
  if (among({29, 30, 31})) return 1257;
  if (among({32})) return 1258;
  return 0;
}

}  // namespace

CodePage::CodePage(std::uint32_t number) {
  if (number == kUtf8) return;
  std::span<const Encoding::Variant> variants;
  if (number == 932) variants = kWindowsJapanese;
  encoding_.emplace(std::format("CP{}", number), number >= 932 && number <= 950 ? 2 : 1, variants);
}

const CodePage* CodePage::numbered(std::uint32_t number) {
  constexpr auto kOthers = std::to_array<std::uint32_t>({437, 850, 874, 932, 936, 949, 950, kUtf8});
  if ((number < 1250 || number > 1258) && !std::ranges::contains(kOthers, number)) return nullptr;
  static std::mutex mutex;
  static std::map<std::uint32_t, const CodePage> made;
  const std::scoped_lock lock(mutex);
  if (!made.contains(number)) made.emplace(number, CodePage(number));
  return &made.at(number);
}

const CodePage* CodePage::of_collation(std::uint32_t collation) {
  constexpr std::uint32_t kUtf8Flag = 0x80;
  if (const std::uint32_t order = collation >> 24U; order != 0)
    return numbered(code_page_of_sort_order(order));
  return numbered((collation & kUtf8Flag) != 0 ? kUtf8 : code_page_of_designator(collation & 0x7FU));
}

bool CodePage::append(std::string_view text, std::string& to) const {
  return encoding_ ? encoding_->append(text, to) : append_utf8(text, to);
}

}  // namespace tc::mssql
