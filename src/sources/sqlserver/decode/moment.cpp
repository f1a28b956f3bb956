#include "sources/sqlserver/decode/moment.h"

#include <array>
#include <chrono>
#include <cstdlib>

#include "sources/sqlserver/decode/fields.h"

namespace tc::mssql {
namespace {

constexpr std::int64_t kDaysTo1753 = 639'905;
constexpr std::int64_t kDaysTo1900 = 693'595;
constexpr std::int64_t kDaysTo1970 = 719'162;
constexpr std::int64_t kDaysTo10000 = 3'652'059;
/// The unit of each scale.
constexpr std::array<Ticks, kMostTimeScale + 1> kUnits = {10'000'000, 1'000'000, 100'000, 10'000,
                                                          1000,       100,       10,      1};

void require_size(bool holds) { require(holds, "a date or time has the wrong length"); }
void require_range(bool holds) { require(holds, "a date or time is out of range"); }

CivilTime clock_of(Ticks ticks) {
  return {.second = static_cast<std::int32_t>(ticks % kTicksPerDay / kTicksPerSecond),
          .nanos = static_cast<std::uint32_t>(ticks % kTicksPerSecond * 100)};
}

}  // namespace

Ticks read_date(std::string_view stored) {
  require_size(stored.size() == 3);
  const std::int64_t days = u16(stored, 0) | (u8(stored, 2) << 16U);
  require_range(days < kDaysTo10000);
  return days * kTicksPerDay;
}

Ticks read_time(std::string_view stored, int scale) {
  require_size(scale <= kMostTimeScale && stored.size() == time_bytes(scale));
  std::int64_t units = u16(stored, 0);
  for (std::size_t at = 2; at < stored.size(); ++at) units |= std::int64_t{u8(stored, at)} << (8 * at);
  const Ticks ticks = units * kUnits[static_cast<std::size_t>(scale)];
  require_range(ticks < kTicksPerDay);
  return ticks;
}

Ticks read_datetime2(std::string_view stored, int scale) {
  require_size(stored.size() > 3);
  const std::size_t date_at = stored.size() - 3;
  return read_time(stored.substr(0, date_at), scale) + read_date(stored.substr(date_at));
}

ZonedTicks read_datetimeoffset(std::string_view stored, int scale) {
  require_size(stored.size() > 2);
  const std::size_t offset_at = stored.size() - 2;
  const ZonedTicks time{read_datetime2(stored.substr(0, offset_at), scale),
                        field<std::int16_t>(stored, offset_at)};
  require_range(std::abs(time.offset_minutes) <= 14 * 60 && time.local() >= 0 &&
                time.local() < kDaysTo10000 * kTicksPerDay);
  return time;
}

Ticks read_datetime(std::string_view stored) {
  require_size(stored.size() == 8);
  const std::int64_t three_hundredths = u32(stored, 0);
  const std::int64_t days = kDaysTo1900 + field<std::int32_t>(stored, 4);
  require_range(three_hundredths < std::int64_t{300} * 86'400 && days >= kDaysTo1753 && days < kDaysTo10000);
  return (days * kTicksPerDay) + (((three_hundredths * 10) + 1) / 3 * kUnits[3]);
}

Ticks read_smalldatetime(std::string_view stored) {
  require_size(stored.size() == 4);
  require_range(u16(stored, 0) < 1440);
  return ((kDaysTo1900 + u16(stored, 2)) * kTicksPerDay) + (u16(stored, 0) * kTicksPerMinute);
}

void append_day(Ticks ticks, std::string& to) {
  const std::chrono::year_month_day day(
      std::chrono::sys_days(std::chrono::days((ticks / kTicksPerDay) - kDaysTo1970)));
  tc::append_day({.year = static_cast<int>(day.year()),
                  .month = static_cast<unsigned>(day.month()),
                  .day = static_cast<unsigned>(day.day())},
                 to);
}

void append_clock(Ticks ticks, int scale, std::string& to) { tc::append_clock(clock_of(ticks), scale, to); }

void append_clock(Ticks ticks, std::string& to) { tc::append_clock(clock_of(ticks), std::nullopt, to); }

}  // namespace tc::mssql
