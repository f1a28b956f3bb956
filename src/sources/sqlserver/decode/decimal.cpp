#include "sources/sqlserver/decode/decimal.h"

#include <absl/numeric/int128.h>

#include <array>
#include <cstdint>

#include "model/decimal_encoder.h"
#include "sources/sqlserver/decode/fields.h"

namespace tc::mssql {
namespace {

const auto kPowersOfTen = [] {
  std::array<absl::uint128, kMostPrecision + 1> powers{1};
  for (std::size_t at = 1; at < powers.size(); ++at) powers[at] = powers[at - 1] * 10;
  return powers;
}();

}  // namespace

void append_decimal(std::string_view stored, int precision, int scale, std::string& to) {
  const std::size_t size = stored.size();
  require(size == 5 || size == 9 || size == 13 || size == 17, "a decimal has the wrong length");
  const std::uint64_t low = size == 5 ? u32(stored, 1) : u64(stored, 1);
  const std::uint64_t high = size <= 9 ? 0 : size == 13 ? u32(stored, 9) : u64(stored, 9);
  const absl::uint128 magnitude = absl::MakeUint128(high, low);
  require(u8(stored, 0) <= 1 && scale <= precision && precision <= kMostPrecision &&
              magnitude < kPowersOfTen[static_cast<std::size_t>(precision)],
          "a decimal is out of range");
  DecimalEncoder encoder(scale);
  if (high == 0) {
    encoder.add(low);
  } else {
    encoder.add(magnitude);
  }
  encoder.finish(u8(stored, 0) == 0, to);
}

void append_money(std::string_view stored, std::string& to) {
  require(stored.size() == 4 || stored.size() == 8, "a sum of money has the wrong length");
  const std::int64_t sum =
      stored.size() == 4 ? field<std::int32_t>(stored, 0) : field<std::int64_t>(stored, 0);
  DecimalEncoder encoder(kMoneyScale);
  encoder.add(sum < 0 ? -static_cast<std::uint64_t>(sum) : static_cast<std::uint64_t>(sum));
  encoder.finish(sum < 0, to);
}

}  // namespace tc::mssql
