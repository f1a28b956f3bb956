#include "model/civil_time.h"

#include <array>
#include <cstdlib>

namespace tc {
namespace {

void write_digits(char* to, int count, std::int64_t number) {
  for (; count > 0; number /= 10) to[--count] = static_cast<char>('0' + (number % 10));
}

}  // namespace

void append_day(const CivilTime& time, std::string& to) {
  auto text = std::to_array("00000-00-00");
  write_digits(text.data(), 5, std::abs(time.year));
  write_digits(&text[6], 2, time.month);
  write_digits(&text[9], 2, time.day);
  to.append(&text[text[0] == '0' ? 1 : 0], &text.back());
}

void append_clock(const CivilTime& time, std::optional<int> scale, std::string& to) {
  int digits = scale.value_or(time.nanos == 0 ? 0 : kNanoDigits);
  for (std::uint32_t rest = time.nanos; !scale && digits > 0 && rest % 10 == 0; rest /= 10) --digits;
  auto text = std::to_array("00:00:00.000000000");
  write_digits(text.data(), 2, time.second / 3600);
  write_digits(&text[3], 2, time.second / 60 % 60);
  write_digits(&text[6], 2, time.second % 60);
  write_digits(&text[9], kNanoDigits, time.nanos);
  to.append(text.data(), digits == 0 ? 8 : 9 + static_cast<std::size_t>(digits));
}

void append_offset(int minutes, std::string& to) {
  auto text = std::to_array("+00:00");
  if (minutes < 0) text[0] = '-';
  write_digits(&text[1], 2, std::abs(minutes) / 60);
  write_digits(&text[4], 2, std::abs(minutes) % 60);
  to.append(text.data(), text.size() - 1);
}

void append_exact_text(const CivilTime& time, std::optional<int> offset_minutes, std::string& to) {
  append_day(time, to);
  append_clock(time, std::nullopt, to += ' ');
  if (offset_minutes) append_offset(*offset_minutes, to);
  if (time.year < 0) to += " BC";
}

}  // namespace tc
