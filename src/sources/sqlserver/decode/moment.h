// The stored forms of dates and times, and their text. Whatever reads one throws Malformed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/civil_time.h"

namespace tc::mssql {

/// In units of 100 ns, from midnight or from the start of the year 1.
using Ticks = std::int64_t;

constexpr Ticks kTicksPerSecond = 10'000'000;
constexpr Ticks kTicksPerMinute = 60 * kTicksPerSecond;
constexpr Ticks kTicksPerDay = 1440 * kTicksPerMinute;
constexpr int kMostTimeScale = 7;

struct ZonedTicks {
  Ticks utc = 0;
  int offset_minutes = 0;

  [[nodiscard]] Ticks local() const { return utc + (offset_minutes * kTicksPerMinute); }
};

[[nodiscard]] constexpr std::size_t time_bytes(int scale) { return scale <= 2 ? 3 : scale <= 4 ? 4 : 5; }

[[nodiscard]] Ticks read_date(std::string_view stored);
[[nodiscard]] Ticks read_time(std::string_view stored, int scale);
[[nodiscard]] Ticks read_datetime2(std::string_view stored, int scale);
[[nodiscard]] ZonedTicks read_datetimeoffset(std::string_view stored, int scale);
/// Rounded to milliseconds, as the server shows it.
[[nodiscard]] Ticks read_datetime(std::string_view stored);
[[nodiscard]] Ticks read_smalldatetime(std::string_view stored);

/// 2026-10-15
void append_day(Ticks ticks, std::string& to);
/// 13:14:15.120, with `scale` digits after the dot.
void append_clock(Ticks ticks, int scale, std::string& to);
/// 13:14:15.12, with as few digits as are exact.
void append_clock(Ticks ticks, std::string& to);

}  // namespace tc::mssql
