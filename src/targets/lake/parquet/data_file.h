#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tc::lake {

/// A decimal without its point.
struct Unscaled {
  std::string digits;

  [[nodiscard]] std::string text(int scale) const {
    const auto places = static_cast<std::size_t>(scale);
    const std::size_t sign = digits.starts_with('-') ? 1 : 0;
    std::string number = digits;
    if (number.size() - sign <= places) number.insert(sign, places + 1 + sign - number.size(), '0');
    return places == 0 ? number : number.insert(number.size() - places, ".");
  }
};
/// Days and microseconds from 1970 are integers. Long text is cut, and stays a bound.
using Bound = std::variant<std::int64_t, Unscaled, std::string>;

struct ColumnStatistics {
  std::optional<std::int64_t> nulls;
  /// Both or neither.
  std::optional<Bound> least;
  std::optional<Bound> greatest;
};

struct DataFile {
  /// From the table's folder.
  std::string name;
  /// Zero if it is not known.
  std::uint64_t bytes = 0;
  /// With those that are deleted. Zero if it is not known.
  std::uint64_t rows = 0;
  /// Greater for a later file: Iceberg's sequence number, or a time.
  std::int64_t added_at = 0;
  /// Where Iceberg tracks rows.
  std::optional<std::int64_t> first_row_id;
};

struct NewFile {
  DataFile file;
  /// Where each row group starts.
  std::vector<std::int64_t> group_offsets;
  /// For each column that the file has.
  std::vector<ColumnStatistics> statistics;
};

}  // namespace tc::lake
