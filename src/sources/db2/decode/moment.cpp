#include "sources/db2/decode/moment.h"

#include <absl/strings/ascii.h>

#include <array>

#include "model/civil_time.h"
#include "model/value_text.h"
#include "sources/db2/decode/packed.h"

namespace tc::db2 {
namespace {

constexpr std::int32_t kSecondsPerDay = 86'400;
constexpr std::size_t kFractionBytes = 6;

void require_moment(bool holds) { require(holds, "a date or time is out of range"); }

/// Counted from the last.
unsigned pair_at(std::uint64_t pairs, unsigned at) { return pairs >> (8 * at) & 0xFFU; }

CivilTime read_day(std::string_view stored) {
  const std::uint64_t pairs = pairs_of(nibbles_of(slice(stored, 0, kDateBytes)));
  const CivilTime time{.year = static_cast<int>((pair_at(pairs, 3) * 100) + pair_at(pairs, 2)),
                       .month = pair_at(pairs, 1),
                       .day = pair_at(pairs, 0)};
  require_moment(time.is_in_calendar());
  return time;
}

std::int32_t read_second(std::string_view stored, std::size_t at) {
  const std::uint64_t pairs = pairs_of(nibbles_of(slice(stored, at, kTimeBytes)));
  const auto second =
      static_cast<std::int32_t>((pair_at(pairs, 2) * 3600) + (pair_at(pairs, 1) * 60) + pair_at(pairs, 0));
  require_moment(pair_at(pairs, 1) < 60 && pair_at(pairs, 0) < 60 && second <= kSecondsPerDay);
  return second;
}

}  // namespace

void append_date(std::string_view stored, std::string& to) {
  const auto days = std::chrono::sys_days(read_day(stored).date()).time_since_epoch().count();
  append_big_endian(to, static_cast<std::int32_t>(days - kEpochOffsetDays));
}

void append_time(std::string_view stored, std::string& to) {
  append_clock({.second = read_second(stored, 0)}, 0, to);
}

void append_timestamp(std::string_view stored, Kind kind, bool is_key, std::string& to) {
  CivilTime time = read_day(stored);
  time.second = read_second(stored, kDateBytes);
  const std::string_view fraction = stored.substr(kDateBytes + kTimeBytes, kFractionBytes);
  const std::uint64_t picos = unpacked(nibbles_of(fraction) << (8 * (kFractionBytes - fraction.size())));
  time.nanos = static_cast<std::uint32_t>(picos / 1000);
  const bool ends_day = time.second == kSecondsPerDay;
  require_moment(!ends_day || picos == 0);
  if (kind != Kind::text) {
    append_big_endian(to, time.cut_us());
    if (picos % 1'000'000 == 0 && !ends_day) return;
    // Db2 tells hour 24 from the next midnight, and a target would not. The last day has no next.
    require(!is_key || (time.year == 9999 && time.month == 12 && time.day == 31),
            "a key has the hour 24, which no target can tell from the next day's midnight");
  }
  if (picos % 1000 == 0) return append_exact_text(time, std::nullopt, to);
  append_day(time, to);
  append_clock(time, kNanoDigits, to += ' ');
  for (std::uint64_t rest = picos % 1000; rest != 0; rest = rest % 100 * 10)
    to += static_cast<char>('0' + (rest / 100));
}

std::string packed_moment(std::string_view text, std::size_t width) {
  constexpr std::string_view kForm = "0000-00-00-00-00-00-000000000000";
  constexpr std::size_t kTimeAt = 11;
  constexpr std::size_t kFractionAt = 19;
  const std::size_t start = width == kTimeBytes ? kTimeAt : 0;
  const std::size_t least_end = width == kDateBytes ? kTimeAt - 1 : kFractionAt;
  require_moment(start + text.size() >= least_end && start + text.size() <= kForm.size());
  std::string stored(width, '\0');
  std::size_t digits = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_digit = absl::ascii_isdigit(static_cast<unsigned char>(text[at]));
    require_moment(is_digit == (kForm[start + at] == '0'));
    if (!is_digit) continue;
    require_moment(digits < 2 * width || text[at] == '0');
    if (digits < 2 * width)
      stored[digits / 2] =
          static_cast<char>(stored[digits / 2] | (text[at] - '0') << (digits % 2 == 0 ? 4 : 0));
    ++digits;
  }
  return stored;
}

}  // namespace tc::db2
