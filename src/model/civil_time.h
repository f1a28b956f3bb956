// Times as a source's users see them, and the exact text of those that a timestamp cannot hold.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace tc {

constexpr int kNanoDigits = 9;

struct CivilTime {
  /// Negative before Christ: -1 is the year before 1.
  int year = 1;
  unsigned month = 1;
  unsigned day = 1;
  /// Of the day.
  std::int32_t second = 0;
  std::uint32_t nanos = 0;

  /// In the Gregorian calendar, run backwards. Not `ok()` for a Julian leap day that it lacks.
  [[nodiscard]] std::chrono::year_month_day date() const {
    return {std::chrono::year(year < 0 ? year + 1 : year), std::chrono::month(month), std::chrono::day(day)};
  }
  [[nodiscard]] bool is_in_calendar() const { return year != 0 && date().ok(); }

  /// Microseconds from 2000. The year 0 counts as 1 BC. A leap day that the calendar lacks is squeezed into
  /// the last second of the day before, so that whole seconds stay in order and apart.
  [[nodiscard]] std::int64_t cut_us() const {
    constexpr std::chrono::sys_days kEpoch(std::chrono::year(2000) / 1 / 1);
    const std::int64_t midnight = (std::chrono::sys_days(date()) - kEpoch).count() * 86'400;
    if (!date().ok()) return ((midnight - 1) * 1'000'000) + second + 1;
    return ((midnight + second) * 1'000'000) + (nanos / 1000);
  }
};

/// 2026-10-15, with no sign or era.
void append_day(const CivilTime& time, std::string& to);
/// 13:14:15.120, with that many digits after the dot, or else as few as are exact.
void append_clock(const CivilTime& time, std::optional<int> scale, std::string& to);
/// +02:00
void append_offset(int minutes, std::string& to);
/// A timestamp's exact text (see value_text.h), from its local time.
void append_exact_text(const CivilTime& time, std::optional<int> offset_minutes, std::string& to);

}  // namespace tc
