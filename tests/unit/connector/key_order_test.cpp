#include "connector/key_order.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <numeric>

namespace tc {
namespace {

/// A target that takes one change at a time, as rows of a key and of the row's own number.
class KeyedRows {
 public:
  KeyOrder order{[this](const Change& change) { apply(change); }, [this](SchemaNumber) { is_lost = true; }};
  std::map<std::uint64_t, std::uint64_t> rows;
  bool is_lost = false;

  void log(Op op, KeyOrder::Keys keys) {
    const std::string before = row_of(keys.before, keys.row);
    const std::string after = row_of(keys.after, keys.row);
    order.add({.op = op, .before = before, .after = after}, keys);
  }

 private:
  static std::string row_of(std::uint64_t key, std::uint64_t number) {
    std::string row;
    begin_row(row, 2);
    append_cell(row, bytes_of(key));
    append_cell(row, bytes_of(number));
    return row;
  }

  static std::pair<const std::uint64_t, std::uint64_t> pair_of(Row row) {
    std::vector<Cell> cells;
    split_row(row, cells);
    return {from_bytes<std::uint64_t>(cells[0].value()), from_bytes<std::uint64_t>(cells[1].value())};
  }

  void apply(const Change& change) {
    if (change.op != Op::insert) rows.erase(pair_of(change.before).first);
    if (change.op != Op::remove)
      rows.insert_or_assign(pair_of(change.after).first, pair_of(change.after).second);
  }
};

RC_GTEST_PROP(KeyOrder, LosesNoRowWhenOneStatementGivesRowsEachOthersKeys, ()) {
  const auto count = *rc::gen::inRange<std::uint64_t>(1, 12);
  std::vector<std::uint64_t> keys(count + *rc::gen::inRange<std::uint64_t>(0, 4));
  std::ranges::iota(keys, 0);
  for (std::uint64_t& key : keys) std::swap(key, keys[*rc::gen::inRange<std::size_t>(0, keys.size())]);
  KeyedRows target;
  std::map<std::uint64_t, std::uint64_t> expected;
  for (std::uint64_t row = 0; row < count; ++row) target.rows[row] = expected[keys[row]] = row;

  for (std::uint64_t row = 0; row < count; ++row)
    target.log(Op::update, {.row = row, .before = row, .after = keys[row]});
  // A later statement meets one of them again.
  const auto again = *rc::gen::inRange<std::uint64_t>(0, count);
  target.log(Op::remove, {.row = again, .before = keys[again]});
  expected.erase(keys[again]);
  target.order.finish();

  RC_ASSERT_FALSE(target.is_lost);
  RC_ASSERT(target.rows == expected);
}

TEST(KeyOrder, AnInsertFollowsTheUpdateThatFreesItsKey) {
  KeyedRows target;
  target.rows = {{1, 10}};
  target.order.begin(/*watches_inserts=*/true);
  target.log(Op::update, {.row = 10, .before = 1, .after = 2});
  target.log(Op::insert, {.row = 11, .after = 1});
  target.order.finish();
  EXPECT_EQ(target.rows, (std::map<std::uint64_t, std::uint64_t>{{1, 11}, {2, 10}}));
}

TEST(KeyOrder, TellsOfAnInsertThatTookAKeyBeforeItsHolderLeft) {
  KeyedRows target;
  target.order.begin(/*watches_inserts=*/true);
  target.log(Op::insert, {.row = 11, .after = 1});
  target.log(Op::update, {.row = 10, .before = 1, .after = 2});
  EXPECT_TRUE(target.is_lost);
}

}  // namespace
}  // namespace tc
