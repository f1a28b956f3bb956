#include "connector/table_filter.h"

#include <gtest/gtest.h>

namespace tc {
namespace {

TEST(TableFilter, OnlyTheStarIsSpecial) {
  EXPECT_TRUE(matches("public.tmp_*", {"public", "tmp_1"}));
  EXPECT_FALSE(matches("public.tmp_*", {"public", "tmpx1"}));
  EXPECT_TRUE(matches("a.x[1]?\\", {"a", "x[1]?\\"}));
  EXPECT_FALSE(matches("a.x[1]", {"a", "x1"}));
  EXPECT_FALSE(matches("a.x?", {"a", "x1"}));
  EXPECT_FALSE(matches("a.orders", {"a", "Orders"}));
}

TEST(TableFilter, QuotesAreOptional) {
  EXPECT_TRUE(matches(R"("Sales EU"."Order Lines")", {"Sales EU", "Order Lines"}));
  EXPECT_TRUE(matches("Sales EU.*", {"Sales EU", "注文"}));
  EXPECT_TRUE(matches(R"(a."say ""hi"" now")", {"a", R"(say "hi" now)"}));
}

TEST(TableFilter, NoPatternsMeansAll) {
  const TableFilter filter{.exclude = {"a.b"}};
  EXPECT_TRUE(filter.includes({"x", "y"}));
  EXPECT_FALSE(filter.names({"x", "y"}));
  EXPECT_TRUE(filter.excludes({"a", "b"}));
}

}  // namespace
}  // namespace tc
