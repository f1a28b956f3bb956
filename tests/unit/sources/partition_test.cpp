#include "sources/postgres/decode/partition.h"

#include <gtest/gtest.h>

#include "model/value_text.h"

namespace tc::pgsource {
namespace {

using Values = std::vector<std::optional<std::string>>;

/// Whether a row of columns of these kinds is within a bound as the server prints it.
bool is_within(std::string_view bound, const std::vector<Kind>& kinds, const Values& values) {
  Schema schema;
  std::vector<std::uint32_t> ids;
  std::string row;
  begin_row(row, kinds.size());
  for (std::size_t at = 0; at < kinds.size(); ++at) {
    schema.columns.push_back({.id = ids.emplace_back(10 + at), .kind = kinds[at]});
    if (const std::optional<std::string>& value = values[at]) {
      append_cell_with(row, [&] { append_parsed(kinds[at], *value, row); });
    } else {
      row += Cell::null().packed();
    }
  }
  const Bounds bounds{.alternatives = {{parse_bound(bound, ids).value_or(Bounds::Condition())}}};
  std::vector<Cell> cells;
  split_row(row, cells);
  return BoundsTest(schema, Bounds::parse(bounds.text())).contains(cells);
}

TEST(PartitionBounds, ARangeHoldsItsStartAndNotItsEnd) {
  constexpr std::string_view kBound = "FOR VALUES FROM ('-5') TO (300)";
  for (const char* inside : {"-5", "-1", "0", "299"}) EXPECT_TRUE(is_within(kBound, {Kind::int32}, {inside}));
  for (const char* outside : {"-300", "-6", "300"}) EXPECT_FALSE(is_within(kBound, {Kind::int32}, {outside}));
  EXPECT_FALSE(is_within("FOR VALUES FROM (MINVALUE) TO (MAXVALUE)", {Kind::int32}, {std::nullopt}));
}

TEST(PartitionBounds, AnOpenColumnTakesOrLeavesAllOfItsPrefix) {
  const auto holds = [](std::string_view bound, const char* first) {
    return is_within(bound, {Kind::int64, Kind::date}, {first, "2020-01-01"});
  };
  EXPECT_TRUE(holds("FOR VALUES FROM (1, MINVALUE) TO (2, MINVALUE)", "1"));
  EXPECT_FALSE(holds("FOR VALUES FROM (1, MINVALUE) TO (2, MINVALUE)", "2"));
  EXPECT_FALSE(holds("FOR VALUES FROM (1, MAXVALUE) TO (2, MAXVALUE)", "1"));
  EXPECT_TRUE(holds("FOR VALUES FROM (1, MAXVALUE) TO (2, MAXVALUE)", "2"));
  EXPECT_TRUE(holds("FOR VALUES FROM (1, '-infinity') TO (1, '2020-01-02')", "1"));
}

TEST(PartitionBounds, DecimalsCompareByValue) {
  constexpr std::string_view kBound = "FOR VALUES FROM ('-10000.5') TO (0.25)";
  for (const char* inside : {"-10000.500", "-9999", "0", "0.24999"})
    EXPECT_TRUE(is_within(kBound, {Kind::decimal}, {inside})) << inside;
  for (const char* outside : {"-10000.51", "0.2500", "NaN", "-Infinity"})
    EXPECT_FALSE(is_within(kBound, {Kind::decimal}, {outside})) << outside;
}

TEST(PartitionBounds, AListTellsWordsFromQuotedText) {
  constexpr std::string_view kBound = "FOR VALUES IN ('it''s), ''', '', 'true', NULL)";
  for (const Values& inside : std::vector<Values>{{"it's), '"}, {""}, {"true"}, {std::nullopt}})
    EXPECT_TRUE(is_within(kBound, {Kind::text}, inside));
  for (const char* outside : {"NULL", "t"}) EXPECT_FALSE(is_within(kBound, {Kind::text}, {outside}));
  EXPECT_TRUE(is_within("FOR VALUES IN (true)", {Kind::boolean}, {"t"}));
}

TEST(PartitionBounds, HashPartitionsHaveBoundsOnlyWhenTheirParentGoes) {
  const Level month{.relation = 1, .condition = Bounds::Condition{.columns = {1}, .values = {"1"}}.text()};
  const Paths paths{{2, {month, {.relation = 2}}}, {3, {month, {.relation = 3}}}, {4, {{.relation = 4}}}};
  EXPECT_FALSE(bounds_of(paths, {2}));
  EXPECT_FALSE(bounds_of(paths, {4}));
  EXPECT_EQ(bounds_of(paths, {2, 3}).value_or(Bounds()).alternatives.size(), 1U);
}

}  // namespace
}  // namespace tc::pgsource
