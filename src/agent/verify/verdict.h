#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/schema.h"

namespace tc {

/// A row's key, or the start of a row without one: names of columns, and canonical text.
using KeyText = std::vector<std::pair<std::string, std::optional<std::string>>>;

/// How a row of the target is wrong.
enum class Difference : std::uint8_t { missing, extra, differing };
constexpr std::array<std::string_view, 3> kDifferenceNames{"missing", "extra", "differing"};

struct WrongRows {
  static constexpr std::size_t kMostListed = 100;

  std::uint64_t count = 0;
  std::vector<KeyText> keys;
};

/// What `verify` found of one table.
struct Verdict {
  enum class Result : std::uint8_t { equal, differs, not_compared };
  static constexpr std::array<std::string_view, 3> kResultNames{"equal", "differs", "not_compared"};

  TableName table;
  Result result = Result::not_compared;
  /// Why it was not compared, or what is wrong with it beside its rows.
  std::string reason;
  std::optional<std::string> position;
  /// In the source.
  std::uint64_t rows = 0;
  /// Those that the target had yet to apply.
  std::uint64_t pending_changes = 0;
  /// By Difference.
  std::array<WrongRows, kDifferenceNames.size()> wrong;
  /// Some differ only in generated columns that the target computes.
  bool computes_otherwise = false;
  bool is_repaired = false;
};

}  // namespace tc
