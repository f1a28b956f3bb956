#include "sources/oracle/decode/moment.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <format>
#include <initializer_list>
#include <iterator>
#include <regex>

#include "model/bytes.h"
#include "model/malformed.h"

namespace tc::oracle {
namespace {

constexpr std::int32_t kSecondsPerDay = 86'400;
constexpr std::size_t kDateBytes = 7;
constexpr std::size_t kFractionalBytes = 11;

void require_time_size(bool holds) { require(holds, "a date, time or interval has the wrong length"); }
void require_time_range(bool holds) { require(holds, "a date, time or interval is out of range"); }

int excess_byte(std::string_view stored, std::size_t at, int excess) {
  return static_cast<unsigned char>(stored[at]) - excess;
}

std::int64_t excess_word(std::string_view stored, std::size_t at) {
  return std::int64_t{load_big_endian<std::uint32_t>(&stored[at])} - 0x8000'0000;
}

unsigned days_in_month(const CivilTime& time) {
  constexpr std::array<unsigned, 12> kDays = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  const bool is_leap =
      time.year % 4 == 0 && (time.year < 1582 || time.year % 100 != 0 || time.year % 400 == 0);
  return time.month == 2 && is_leap ? 29 : kDays[time.month - 1];
}

void step_forward(CivilTime& time) {
  if (time.year == 1582 && time.month == 10 && time.day == 4) time.day = 14;
  if (++time.day <= days_in_month(time)) return;
  time.day = 1;
  if (++time.month <= 12) return;
  time.month = 1;
  time.year += time.year == -1 ? 2 : 1;
}

void step_back(CivilTime& time) {
  if (time.year == 1582 && time.month == 10 && time.day == 15) time.day = 5;
  if (--time.day > 0) return;
  if (--time.month == 0) {
    time.month = 12;
    time.year -= time.year == 1 ? 2 : 1;
  }
  time.day = days_in_month(time);
}

/// By less than a day.
CivilTime moved(CivilTime time, int minutes) {
  time.second += minutes * 60;
  if (time.second < 0) step_back(time);
  if (time.second >= kSecondsPerDay) step_forward(time);
  time.second = (time.second + kSecondsPerDay) % kSecondsPerDay;
  return time;
}

/// Of an interval, all of whose parts must agree.
bool is_backward(std::initializer_list<std::int64_t> parts) {
  require_time_range(std::min(parts) >= 0 || std::max(parts) <= 0);
  return std::min(parts) < 0;
}

}  // namespace

Moment read_timestamp(std::string_view stored) {
  require_time_size(stored.size() == kDateBytes || stored.size() == kFractionalBytes);
  const int century = excess_byte(stored, 0, 100);
  const int year = excess_byte(stored, 1, 100);
  const auto hour = static_cast<unsigned>(excess_byte(stored, 4, 1));
  const auto minute = static_cast<unsigned>(excess_byte(stored, 5, 1));
  const auto second = static_cast<unsigned>(excess_byte(stored, 6, 1));
  const CivilTime time{
      .year = (century * 100) + year,
      .month = static_cast<unsigned char>(stored[2]),
      .day = static_cast<unsigned char>(stored[3]),
      .second = static_cast<std::int32_t>((hour * 3600) + (minute * 60) + second),
      .nanos = stored.size() == kDateBytes ? 0 : load_big_endian<std::uint32_t>(&stored[kDateBytes])};
  // A zone can take the stored time a day past the years that users may give.
  require_time_range(century * year >= 0 && std::abs(year) < 100 && time.year >= -4713 &&
                     time.year <= 10'000 && time.month - 1 < 12 && hour < 24 && minute < 60 && second < 60 &&
                     time.nanos < 1'000'000'000);
  require_time_range(time.day - 1 < days_in_month(time) || time.date().ok());
  return {.local = time};
}

Moment read_zoned_timestamp(std::string_view stored) {
  require_time_size(stored.size() == kFractionalBytes + 2);
  const CivilTime utc = read_timestamp(stored.substr(0, kFractionalBytes)).local;
  const auto zone = load_big_endian<std::uint16_t>(&stored[kFractionalBytes]);
  if (zone >= 0x8000) return {.local = utc, .offset_minutes = 0, .region = (zone & 0x7FFF) >> 2};
  const int hours = excess_byte(stored, kFractionalBytes, 20);
  const int minutes = excess_byte(stored, kFractionalBytes + 1, 60);
  require_time_range(std::abs(hours) <= 15 && std::abs(minutes) < 60);
  const int offset = (hours * 60) + minutes;
  return {.local = moved(utc, offset), .offset_minutes = offset};
}

std::optional<DatabaseZone> DatabaseZone::named(const std::string& name) {
  static const std::regex offset(R"(([-+]?)([01]?\d):([0-5]\d))");
  DatabaseZone zone;
  if (std::smatch match; std::regex_match(name, match, offset)) {
    zone.offset_minutes_ = ((std::stoi(match[2]) * 60) + std::stoi(match[3])) * (match[1] == "-" ? -1 : 1);
  } else if (!absl::EqualsIgnoreCase(name, "UTC") && !absl::EqualsIgnoreCase(name, "GMT")) {
    if (name.empty() || !absl::LoadTimeZone(name, &zone.region_.emplace())) return std::nullopt;
  }
  return zone;
}

Moment DatabaseZone::read(std::string_view stored) const {
  const CivilTime time = read_timestamp(stored).local;
  int minutes = offset_minutes_;
  if (region_) {
    const absl::CivilSecond civil(time.year, time.month, time.day, 0, 0, time.second);
    minutes =
        static_cast<int>((civil - absl::ToCivilSecond(region_->At(civil).post, absl::UTCTimeZone())) / 60);
  }
  return {.local = moved(time, -minutes), .offset_minutes = 0};
}

void append_year_to_month(std::string_view stored, IntervalStyle style, std::string& to) {
  require_time_size(stored.size() == 5);
  const std::int64_t years = excess_word(stored, 0);
  const int months = excess_byte(stored, 4, 60);
  require_time_range(std::abs(months) < 12);
  const bool is_negative = is_backward({years, months});
  if (style == IntervalStyle::sql) {
    std::format_to(std::back_inserter(to), "{}{:02}-{:02}", is_negative ? '-' : '+', std::abs(years),
                   std::abs(months));
  } else {
    std::format_to(std::back_inserter(to), "{}P{}Y{}M", is_negative ? "-" : "", std::abs(years),
                   std::abs(months));
  }
}

void append_day_to_second(std::string_view stored, IntervalStyle style, std::string& to) {
  require_time_size(stored.size() == kFractionalBytes);
  const std::int64_t days = excess_word(stored, 0);
  const int hours = excess_byte(stored, 4, 60);
  const int minutes = excess_byte(stored, 5, 60);
  const int seconds = excess_byte(stored, 6, 60);
  const std::int64_t nanos = excess_word(stored, 7);
  require_time_range(std::abs(hours) < 24 && std::abs(minutes) < 60 && std::abs(seconds) < 60 &&
                     std::abs(nanos) < 1'000'000'000);
  const bool is_negative = is_backward({days, hours, minutes, seconds, nanos});
  const CivilTime clock{.second = std::abs((hours * 3600) + (minutes * 60) + seconds),
                        .nanos = static_cast<std::uint32_t>(std::abs(nanos))};
  if (style == IntervalStyle::sql) {
    std::format_to(std::back_inserter(to), "{}{:02} ", is_negative ? '-' : '+', std::abs(days));
    return append_clock(clock, std::nullopt, to);
  }
  std::string text;
  append_clock(clock, std::nullopt, text);
  std::format_to(std::back_inserter(to), "{}P{}DT{}H{}M{}{}S", is_negative ? "-" : "", std::abs(days),
                 std::abs(hours), std::abs(minutes), std::abs(seconds), text.substr(sizeof "00:00:00" - 1));
}

}  // namespace tc::oracle
