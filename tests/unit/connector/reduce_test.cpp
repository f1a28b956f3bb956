#include "connector/reduce.h"

#include <gtest/gtest.h>

#include <random>

#include "support/table_model.h"

namespace tc::test {
namespace {

class ReduceWithKey : public testing::TestWithParam<std::vector<std::size_t>> {};

TEST_P(ReduceWithKey, HasTheEffectOfTheChangesOneByOne) {
  const Schema schema = text_schema(1, 4, GetParam());
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](std::size_t below) { return random() % below; };
    TableModel source(schema.key);
    TableModel target(schema.key);
    for (int batch = 0; batch < 20; ++batch) {
      std::string records;
      for (auto left = pick(25); left > 0; --left) {
        const OwnedChange change = random_change(schema, source, pick);
        source.apply(change.view(1));
        append_record(records, Change::transaction({}, ""));
        append_record(records, change.view(1));
      }
      target.apply(reduce(schema, records));
      ASSERT_EQ(target.rows(), source.rows()) << "seed " << seed;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Keys, ReduceWithKey,
                         testing::Values(std::vector<std::size_t>{}, std::vector<std::size_t>{1},
                                         std::vector<std::size_t>{2, 0}));

TEST(Reduce, AHotRowKeepsOneCopyOfItsLargeValue) {
  std::string records;
  append_record(records, {.op = Op::insert, .after = pack({"k", "0", std::string(kMiB, 'x')})});
  Cells update{"k", "", kUnchanged};
  for (int count = 1; count <= 10'000; ++count) {
    update[1] = std::to_string(count);
    append_record(records, {.op = Op::update, .after = pack(update)});
  }
  const NetChanges net = reduce(text_schema(1, 3, {0}), records);
  ASSERT_EQ(net.inserts.size(), 1U);
  EXPECT_TRUE(unpack(net.inserts.front()) == (Cells{"k", "10000", std::string(kMiB, 'x')}));
  EXPECT_EQ(net.storage.size(), 1U);
}

TEST(Reduce, KeyCellsDoNotRunTogether) {
  std::string records;
  const std::vector<Cells> keys{{"ab", "c"}, {"a", "bc"}};
  for (const Cells& key : keys) append_record(records, {.op = Op::remove, .before = pack(key)});
  EXPECT_EQ(reduce(text_schema(1, 2, {0, 1}), records).deletes.size(), 2U);
}

}  // namespace
}  // namespace tc::test
