// The stored forms of dates, times and intervals. Whatever reads one throws Malformed.
#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/civil_time.h"

namespace tc::oracle {

struct Moment {
  /// In Oracle's calendar, which is the Julian one before 15 October 1582.
  CivilTime local;
  /// For a time with a zone.
  std::optional<int> offset_minutes;
  /// The number of a named zone in Oracle's own table. Without that table, `local` is in UTC.
  std::optional<int> region;
};

/// A DATE or TIMESTAMP.
[[nodiscard]] Moment read_timestamp(std::string_view stored);
/// A TIMESTAMP WITH TIME ZONE.
[[nodiscard]] Moment read_zoned_timestamp(std::string_view stored);

/// The zone that a TIMESTAMP WITH LOCAL TIME ZONE is stored in.
class DatabaseZone {
 public:
  /// From +02:00 or a region's name. Nothing for a region that the system's zone files lack.
  [[nodiscard]] static std::optional<DatabaseZone> named(const std::string& name);

  /// In UTC. An hour that came twice is taken as the later, standard one.
  [[nodiscard]] Moment read(std::string_view stored) const;

 private:
  int offset_minutes_ = 0;
  std::optional<absl::TimeZone> region_;
};

/// As in SQL, +01-02 and -01 02:03:04.5, or as in JSON, P1Y2M and -P1DT2H3M4.5S.
enum class IntervalStyle : std::uint8_t { sql, iso };

void append_year_to_month(std::string_view stored, IntervalStyle style, std::string& to);
void append_day_to_second(std::string_view stored, IntervalStyle style, std::string& to);

}  // namespace tc::oracle
