#include "model/bounds.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "model/value_text.h"

namespace tc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bounds::Limit, values, is_inclusive)

namespace {

using Json = nlohmann::json;

std::strong_ordering compare_decimals(const DecimalParts& a, const DecimalParts& b) {
  const auto rank = [](const DecimalParts& parts) {
    if (parts.special.empty()) return parts.is_negative ? 1 : 2;
    return parts.special == "NaN" ? 4 : parts.special == "Infinity" ? 3 : 0;
  };
  if (rank(a) != rank(b) || !a.special.empty()) return rank(a) <=> rank(b);
  const auto last = [](const DecimalParts& parts) {
    return parts.weight - static_cast<int>(parts.digits.size() / 2);
  };
  for (int power = std::max(a.weight, b.weight); power > std::min(last(a), last(b)); --power) {
    if (const auto order = a.digit(power) <=> b.digit(power); order != 0)
      return a.is_negative ? 0 <=> order : order;
  }
  return std::strong_ordering::equal;
}

std::strong_ordering compare(Kind kind, std::string_view a, std::string_view b) {
  if (kind == Kind::decimal) return compare_decimals(DecimalParts(a), DecimalParts(b));
  const bool is_signed = kind < Kind::uuid;
  if (is_signed && a.front() != b.front())
    return static_cast<std::int8_t>(a.front()) <=> static_cast<std::int8_t>(b.front());
  return a <=> b;
}

void encode(Kind kind, std::string& value) { append_parsed(kind, std::exchange(value, {}), value); }

}  // namespace

std::string Bounds::Condition::text() const {
  Json list = Json::array();
  for (const auto& value : values) list.push_back(value ? Json(*value) : Json());
  return Json{{"columns", columns}, {"values", list}, {"lower", lower}, {"upper", upper}}.dump();
}

Bounds::Condition Bounds::Condition::parse(std::string_view text) {
  const Json json = Json::parse(text);
  Condition condition{.columns = json.at("columns"), .lower = json.at("lower"), .upper = json.at("upper")};
  for (const Json& value : json.at("values"))
    condition.values.push_back(value.is_null() ? std::nullopt : std::optional(value.get<std::string>()));
  return condition;
}

bool Bounds::can_test(const Schema& schema) const {
  const auto is_there = [&](std::uint32_t id) {
    const Column* column = find_column(schema.columns, id);
    return column != nullptr && column->treatment.empty();
  };
  return std::ranges::all_of(alternatives | std::views::join, [&](const Condition& condition) {
    return std::ranges::all_of(condition.columns, is_there);
  });
}

std::string Bounds::text() const {
  Json json = Json::array();
  for (const auto& conditions : alternatives)
    json.push_back(conditions | std::views::transform(&Condition::text) | std::ranges::to<std::vector>());
  return json.dump();
}

Bounds Bounds::parse(std::string_view text) {
  Bounds bounds;
  for (const Json& texts : Json::parse(text)) {
    std::vector<Condition>& conditions = bounds.alternatives.emplace_back();
    for (const Json& one : texts) conditions.push_back(Condition::parse(one.get<std::string>()));
  }
  return bounds;
}

BoundsTest::BoundsTest(const Schema& schema, Bounds bounds)
    : bounds_(std::move(bounds)),
      kinds_(std::from_range, schema.columns | std::views::transform(&Column::kind)) {
  for (Bounds::Condition& condition : bounds_.alternatives | std::views::join) {
    for (std::uint32_t& column : condition.columns) {
      column = static_cast<std::uint32_t>(find_column(schema.columns, column) - schema.columns.data());
      if (!std::ranges::contains(columns_, column)) columns_.push_back(column);
    }
    for (Bounds::Limit* limit : {&condition.lower, &condition.upper}) {
      for (const auto [column, value] : std::views::zip(condition.columns, limit->values))
        encode(kinds_[column], value);
    }
    for (std::optional<std::string>& value : condition.values) {
      if (value) encode(kinds_[condition.columns.front()], *value);
    }
  }
}

bool BoundsTest::contains(std::span<const Cell> cells) const {
  // As in a log's old rows, where another column had that name.
  if (std::ranges::any_of(columns_, [&](std::size_t at) { return is_undecodable(kinds_[at], cells[at]); }))
    return false;
  return std::ranges::any_of(bounds_.alternatives, [&](const auto& conditions) {
    return std::ranges::all_of(conditions, [&](const auto& condition) { return holds(condition, cells); });
  });
}

bool BoundsTest::holds(const Bounds::Condition& condition, std::span<const Cell> cells) const {
  if (!condition.values.empty()) {
    const std::uint32_t column = condition.columns.front();
    return std::ranges::any_of(condition.values, [&](const std::optional<std::string>& value) {
      if (!value || !cells[column].has_value()) return !value && !cells[column].has_value();
      return compare(kinds_[column], cells[column].value(), *value) == 0;
    });
  }
  const auto is_inside = [&](const Bounds::Limit& limit, std::strong_ordering inside) {
    for (const auto& [column, value] : std::views::zip(condition.columns, limit.values)) {
      if (const auto order = compare(kinds_[column], cells[column].value(), value); order != 0)
        return order == inside;
    }
    return limit.is_inclusive || limit.values.empty();
  };
  return std::ranges::all_of(condition.columns, [&](std::uint32_t at) { return cells[at].has_value(); }) &&
         is_inside(condition.lower, std::strong_ordering::greater) &&
         is_inside(condition.upper, std::strong_ordering::less);
}

}  // namespace tc
