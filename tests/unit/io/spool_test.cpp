#include "io/spool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "model/bytes.h"
#include "model/error.h"

namespace tc {
namespace {

std::string record_of(std::size_t size, char fill) {
  return std::string(bytes_of(static_cast<std::uint32_t>(size + 4))) + std::string(size, fill);
}

RC_GTEST_PROP(Spool, GivesBackWholeRecordsAfterAnyRollbacks, ()) {
  SpoolBudget budget{.limit_bytes = *rc::gen::element<std::size_t>(0, 100 * kKiB, 3 * kMiB),
                     .directory = testing::TempDir()};
  {
    Spool spool(budget);
    std::string expected;
    std::vector<std::uint64_t> marks{0};
    for (int step = *rc::gen::inRange(0, 40); step > 0; --step) {
      if (*rc::gen::inRange(0, 6) == 0) {
        marks.resize(*rc::gen::inRange<std::size_t>(0, marks.size()) + 1);
        spool.truncate(marks.back());
        expected.resize(marks.back());
      } else {
        const std::string record = record_of(*rc::gen::element<std::size_t>(0, 9, 40'000, 500'000, 1'200'000),
                                             static_cast<char>(step));
        spool.append({std::string_view(record).substr(0, 3), std::string_view(record).substr(3)});
        expected += record;
        marks.push_back(spool.size());
      }
      RC_ASSERT(spool.size() == expected.size());
    }
    std::string drained;
    spool.drain([&](std::string_view records) {
      drained += records;
      RC_ASSERT(std::ranges::contains(marks, drained.size()));
    });
    const bool same = drained == expected;
    RC_ASSERT(same);
  }
  RC_ASSERT(budget.used_bytes.load() == 0U);
}

TEST(Spool, SpoolsShareOneBudgetAndLeaveNoFile) {
  const std::filesystem::path directory = testing::TempDir() + "spool-" + std::to_string(::getpid());
  SpoolBudget budget{.limit_bytes = 4 * kMiB, .directory = directory};
  Spool one(budget);
  Spool other(budget);
  const std::string record = record_of(1000, 'x');
  for (int count = 0; count < 20'000; ++count) {
    one.append({record});
    other.append({record});
    ASSERT_LE(budget.used_bytes, 6 * kMiB);
  }
  EXPECT_GT(budget.spilled_bytes, 30 * kMiB);
  EXPECT_TRUE(std::filesystem::is_empty(directory));
  std::filesystem::remove(directory);
}

TEST(Spool, AnUnusableFolderIsNamed) {
  EXPECT_THAT([] { const SpillFile file("/dev/null/spill"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("/dev/null/spill")));
}

}  // namespace
}  // namespace tc
