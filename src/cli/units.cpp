#include "cli/units.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace tc {
namespace {

struct Unit {
  /// Separated by |.
  std::string_view names;
  double factor;
};

std::optional<std::uint64_t> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  text = absl::StripAsciiWhitespace(text);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789._"));
  const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(digits.size())));
  double number = 0;
  if (!absl::SimpleAtod(absl::StrReplaceAll(digits, {{"_", ""}}), &number)) return std::nullopt;
  for (const Unit& unit : units) {
    const std::vector<std::string_view> names = absl::StrSplit(unit.names, '|');
    // Without a unit, 50.000 could be meant as fifty thousand.
    if (!std::ranges::contains(names, name) || (unit.factor == 1 && digits.contains('.'))) continue;
    if (number * unit.factor < 1e18) return std::llround(number * unit.factor);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  return parse_quantity(text, {{.names = "ms|msec|millisecond|milliseconds", .factor = 1e6},
                               {.names = "s|sec|secs|second|seconds", .factor = 1e9},
                               {.names = "m|min|mins|minute|minutes", .factor = 60e9},
                               {.names = "h|hr|hour|hours", .factor = 3600e9},
                               {.names = "d|day|days", .factor = 86400e9}})
      .transform([](std::uint64_t nanoseconds) { return Duration(std::chrono::nanoseconds(nanoseconds)); });
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  return parse_quantity(text, {{.names = "|b|bytes", .factor = 1},
                               {.names = "kb|k", .factor = 1e3},
                               {.names = "mb|m", .factor = 1e6},
                               {.names = "gb|g", .factor = 1e9},
                               {.names = "kib|ki", .factor = 0x1p10},
                               {.names = "mib|mi", .factor = 0x1p20},
                               {.names = "gib|gi", .factor = 0x1p30}});
}

std::optional<std::filesystem::path> parse_folder(std::string_view text) {
  if (text.empty() || text.starts_with('~') || text.contains("://")) return std::nullopt;
  return text;
}

std::optional<std::uint64_t> parse_count(std::string_view text) {
  return parse_quantity(text, {{.names = "", .factor = 1}});
}

}  // namespace tc
