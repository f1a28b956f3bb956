#include "io/spool.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <deque>
#include <ranges>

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
    for (const auto [start, end] : marks | std::views::pairwise) {
      std::string body(end - start - 4, '?');
      spool.read(start + 4, body);
      const bool is_same = expected.compare(start + 4, body.size(), body) == 0;
      RC_ASSERT(is_same);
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

std::ptrdiff_t open_files() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST(Spool, ThousandsTakeLittleMemoryAndFewFiles) {
  SpoolBudget budget{.limit_bytes = 4 * kMiB, .directory = testing::TempDir()};
  const std::ptrdiff_t files_before = open_files();
  std::deque<Spool> spools;
  while (spools.size() < 3000) spools.emplace_back(budget);
  constexpr int kRounds = 120;
  const auto record = [](std::int64_t spool, int round) {
    return record_of(500, static_cast<char>(spool + round));
  };
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& [at, spool] : spools | std::views::enumerate) spool.append({record(at, round)});
    ASSERT_LE(budget.used_bytes, 21 * kMiB);
  }
  EXPECT_LT(open_files() - files_before, 20);
  for (const auto& [at, spool] : spools | std::views::enumerate) {
    std::string expected;
    for (int round = 0; round < kRounds; ++round) expected += record(at, round);
    std::string drained;
    spool.drain([&](std::string_view records) { drained += records; });
    ASSERT_TRUE(drained == expected) << at;
  }
  EXPECT_EQ(open_files(), files_before);
}

RC_GTEST_PROP(CheckedFile, GivesBackWhatItEncrypted, ()) {
  const std::filesystem::path path = testing::TempDir() + unique_name();
  CheckedFile file(path, O_RDWR | O_CREAT | O_EXCL, PageCipher());
  std::filesystem::remove(path);
  std::string expected;
  for (char fill = 'a'; fill < 'f'; ++fill) {
    expected.resize(*rc::gen::inRange<std::size_t>(0, expected.size() + 1));
    file.truncate(expected.size());
    const std::string more(*rc::gen::inRange<std::size_t>(0, 200 * kKiB), fill);
    file.append(more);
    expected += more;
  }
  const std::size_t offset = *rc::gen::inRange<std::size_t>(0, expected.size() + 1);
  std::string found(expected.size() - offset, '\0');
  file.read(offset, found);
  RC_ASSERT(found == expected.substr(offset));
}

TEST(Spool, AnUnusableFolderIsNamed) {
  EXPECT_THAT([] { const SpillFile file("/dev/null/spill"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("/dev/null/spill")));
}

}  // namespace
}  // namespace tc
