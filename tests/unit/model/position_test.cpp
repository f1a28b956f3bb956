#include "model/position.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "model/error.h"

namespace tc {
namespace {

Position any_position() {
  const auto part = rc::gen::element<std::uint64_t>(0, 9, 10, 255, 1ULL << 63U, UINT64_MAX);
  return {.high = *part, .low = *part, .tie = *part};
}

RC_GTEST_PROP(Position, TextSortsAsPositionsDoAndReadsBack, ()) {
  const Position one = any_position();
  const Position other = any_position();
  RC_ASSERT((one < other) == (one.text() < other.text()));
  RC_ASSERT(Position::parse(one.text()) == one);
}

TEST(Position, DamagedTextIsRefused) {
  EXPECT_THROW(std::ignore = Position::parse(""), Error);
  EXPECT_THROW(std::ignore = Position::parse(std::string(47, '0') + 'x'), Error);
}

}  // namespace
}  // namespace tc
