#include "sources/oracle/decode/address.h"

#include <format>

namespace tc::oracle {
namespace {

constexpr std::string_view kRowidDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr unsigned kBlockBits = 22;

}  // namespace

std::string Xid::text() const { return std::format("{}.{}.{}", segment, slot, sequence); }

std::optional<RowAddress> RowAddress::parse(std::string_view rowid) {
  if (rowid.size() != 18 || rowid.find_first_not_of(kRowidDigits) != std::string_view::npos)
    return std::nullopt;
  const auto number = [&](std::size_t at, std::size_t digits) {
    std::uint32_t value = 0;
    for (const char digit : rowid.substr(at, digits))
      value = value << 6U | static_cast<std::uint32_t>(kRowidDigits.find(digit));
    return value;
  };
  // In a bigfile tablespace the file is 0, and the block has all 32 bits.
  return RowAddress{.block = number(6, 3) << kBlockBits | number(9, 6), .slot = number(15, 3)};
}

std::string RowAddress::rowid(ObjectId data_object) const {
  std::string text;
  const auto add = [&](std::uint64_t value, unsigned digits) {
    while (digits-- > 0) text += kRowidDigits[value >> (6 * digits) & 63U];
  };
  add(data_object, 6);
  add(block >> kBlockBits, 3);
  add(block & ((1U << kBlockBits) - 1), 6);
  add(slot, 3);
  return text;
}

}  // namespace tc::oracle
