#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/row.h"
#include "model/schema.h"

namespace tc {

/// Tells the rows of some partitions from a table's others. Values are canonical text. Text compares by its
/// bytes, and no column is a float or an array.
struct Bounds {
  struct Limit {
    /// For the first of the columns. None means no limit.
    std::vector<std::string> values;
    bool is_inclusive = false;
  };
  struct Condition {
    /// By their ids.
    std::vector<std::uint32_t> columns;
    /// If there are any, the one column has one of them. Else no column is null, and the limits hold.
    std::vector<std::optional<std::string>> values;
    Limit lower;
    Limit upper;

    /// Stored in lineages, so this text is part of the state format.
    [[nodiscard]] std::string text() const;
    [[nodiscard]] static Condition parse(std::string_view text);
  };

  /// A row is within if all conditions of one of these hold.
  std::vector<std::vector<Condition>> alternatives;

  /// Whether rows of `schema` have the source's values in all of the columns.
  [[nodiscard]] bool can_test(const Schema& schema) const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] static Bounds parse(std::string_view text);
};

/// Bounds, made ready for the rows of one schema.
class BoundsTest {
 public:
  BoundsTest(const Schema& schema, Bounds bounds);

  /// The indexes of the cells that it reads.
  [[nodiscard]] const std::vector<std::size_t>& columns() const { return columns_; }
  [[nodiscard]] bool contains(std::span<const Cell> cells) const;

 private:
  [[nodiscard]] bool holds(const Bounds::Condition& condition, std::span<const Cell> cells) const;

  /// With indexes for ids, and encodings for text.
  Bounds bounds_;
  std::vector<Kind> kinds_;
  std::vector<std::size_t> columns_;
};

}  // namespace tc
