#include "targets/lake/parquet/former_values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <ranges>

#include "model/value_text.h"
#include "targets/lake/parquet/column_encoder.h"

namespace tc::lake {
namespace {

bool is_called(const LakeColumn& column, std::string_view name) {
  std::string_view rest = column.name;
  return absl::ConsumePrefix(&rest, name) &&
         (rest.empty() ||
          (absl::ConsumePrefix(&rest, "_") && std::ranges::all_of(rest, absl::ascii_isdigit)));
}

bool has_room(const LakeColumn& column, std::string_view text) {
  if (column.kind != Kind::decimal) return true;
  absl::ConsumePrefix(&text, "-");
  absl::ConsumePrefix(&text, "0");
  const std::size_t whole = std::min(text.size(), text.find('.'));
  return std::cmp_less_equal(whole, column.precision - column.scale) &&
         std::cmp_less_equal(text.size() - std::min(text.size(), whole + 1), column.scale);
}

std::optional<PlacedValue> try_column(const Column& source, const LakeSchema& schema, std::size_t at,
                                      std::string_view text) {
  const LakeColumn& column = schema.columns()[at];
  std::string value;
  if (column.is_list || source.shape.element || !has_room(column, text) ||
      !append_if_canonical(source.kind, text, value))
    return std::nullopt;
  PlacedValue placed{.column = at};
  append_cell(placed.cell, value);
  ColumnEncoder trial(source, column, /*is_key=*/false);
  trial.reserve(1);
  return trial.append(Cell(placed.cell.data())) ? std::optional(std::move(placed)) : std::nullopt;
}

}  // namespace

std::optional<PlacedValue> place_value(const LakeSchema& schema, std::string_view name, std::string_view text,
                                       std::span<const Cell> logged, bool is_history) {
  std::vector<PlacedValue> places;
  for (std::size_t at = schema.first_former(); at < schema.rescued(); ++at) {
    const LakeColumn& column = schema.columns()[at];
    const bool is_anothers = column.name != name &&
                             std::ranges::contains(logged | std::views::stride(2), column.name, &Cell::value);
    if (!is_called(column, name) || is_anothers) continue;
    if (auto placed = try_column({.kind = column.kind}, schema, at, text))
      places.push_back(std::move(*placed));
  }
  if (places.size() == 1) return std::move(places.front());
  if (!places.empty() || !is_history) return std::nullopt;
  const std::vector<Column>& columns = schema.source().columns;
  const auto same = std::ranges::find(columns, name, &Column::name);
  if (same == columns.end()) return std::nullopt;
  return try_column(*same, schema, static_cast<std::size_t>(same - columns.begin()), text);
}

}  // namespace tc::lake
