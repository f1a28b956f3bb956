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
};
/// Days and microseconds from 1970 are integers. Text is whole.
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
};

struct NewFile {
  DataFile file;
  std::uint64_t rows = 0;
  /// For each column that the file has.
  std::vector<ColumnStatistics> statistics;
};

}  // namespace tc::lake
