#include "sources/postgres/decode/completer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "support/rows.h"

namespace tc::pgsource {
namespace {

using test::Cells;
using test::kNull;
using test::kUnchanged;
using testing::ElementsAre;

/// Joins the inputs, and fails on the input "bad".
class JoiningEvaluator final : public Evaluator {
 public:
  int calls = 0;
  std::size_t padding = 0;

  bool evaluate(const Schema& /*schema*/, const Formula& /*formula*/, std::span<const std::string> rows,
                const std::function<void(std::string_view)>& on_cell) override {
    ++calls;
    for (const std::string& row : rows) {
      const Cells inputs = test::unpack(row);
      if (inputs[1] == "bad") return false;
      std::string cell;
      append_cell(cell, inputs[0] + inputs[1] + std::string(padding, ' '));
      on_cell(cell);
    }
    return true;
  }
  void note_missing_input(const Schema& /*schema*/, const Formula& /*formula*/) override {}
};

class CommitSink final : public LogSink {
 public:
  /// The last cell of each committed row.
  Cells committed;
  std::vector<TxnId> unreadable_in;

  void change(TxnId txn, const Change& change) override {
    open_[txn].push_back(test::unpack(change.after).back());
  }
  Mark mark(TxnId txn) override { return open_[txn].size(); }
  void rollback_to(TxnId txn, Mark mark) override { open_[txn].resize(mark); }
  void abort(TxnId txn) override { open_.erase(txn); }
  void commit(const Commit& commit, std::string_view /*cursor*/,
              std::span<const SchemaNumber> unreadable) override {
    committed.append_range(open_[commit.txn]);
    open_.erase(commit.txn);
    if (!unreadable.empty()) unreadable_in.push_back(commit.txn);
  }
  void tables(std::vector<SourceTable> /*tables*/) override {}
  void pause(bool /*caught_up*/) override {}

 private:
  std::map<TxnId, Cells> open_;
};

/// The last of three columns is made of the key and the second.
class Completing : public testing::Test {
 public:
  void insert(TxnId txn, const std::string& key, const std::string& value = "") {
    const std::string row = test::pack({key, value, kNull});
    ASSERT_TRUE(completer.complete(txn, {.schema = 7, .after = row}, layout, false));
  }
  bool update(const Cells& before, const Cells& after) {
    return completer.complete(
        1, {.op = Op::update, .schema = 7, .before = test::pack(before), .after = test::pack(after)}, layout,
        false);
  }
  void insert_elsewhere(TxnId txn, const std::string& value) {
    completer.change(txn, {.schema = 8, .after = test::pack({value})});
  }
  void commit(TxnId txn) { completer.commit({.txn = txn}, "", {}); }

  Layout layout{.schema = std::make_shared<const Schema>(test::text_schema(7, 3, {0})),
                .formulas = {std::make_shared<const Formula>(Formula{.column = 2, .inputs = {0, 1}})}};
  CommitSink sink;
  JoiningEvaluator evaluator;
  Completer completer{sink, evaluator};
};

TEST_F(Completing, OtherTablesWaitOnlyBehindARowThatIsHeld) {
  insert_elsewhere(1, "x");
  commit(1);
  insert(2, "a", "b");
  commit(2);
  insert_elsewhere(3, "y");
  commit(3);
  EXPECT_THAT(sink.committed, ElementsAre("x"));
  completer.pause(true);
  EXPECT_THAT(sink.committed, ElementsAre("x", "ab", "y"));
}

TEST_F(Completing, ABacklogGoesInBatchesWithoutWaitingForAPause) {
  constexpr TxnId kCount = 30'000;
  for (TxnId txn = 1; txn <= kCount; ++txn) {
    insert(txn, std::to_string(txn));
    ASSERT_NE(completer.mark(txn), 0);
    txn % 2 == 0 ? commit(txn) : completer.abort(txn);
  }
  EXPECT_GT(sink.committed.size(), kCount / 4);
  completer.flush();
  ASSERT_EQ(sink.committed.size(), kCount / 2);
  for (std::size_t at = 0; at < kCount / 2; ++at) ASSERT_EQ(sink.committed[at], std::to_string(2 * (at + 1)));
  EXPECT_LT(evaluator.calls, 30);
}

TEST_F(Completing, MarksHoldWhetherOrNotRowsAreStillHeld) {
  const LogSink::Mark empty = completer.mark(1);
  insert(1, "lost");
  completer.rollback_to(1, empty);
  EXPECT_EQ(completer.mark(1), 0);

  insert(1, "a");
  const LogSink::Mark held = completer.mark(1);
  insert_elsewhere(1, "lost");
  completer.flush();
  const LogSink::Mark passed = completer.mark(1);
  insert(1, "lost");
  completer.rollback_to(1, passed);
  completer.rollback_to(1, held);
  insert(1, "b");
  commit(1);
  completer.flush();
  EXPECT_THAT(sink.committed, ElementsAre("a", "b"));
}

TEST_F(Completing, ACellIsUnchangedOnlyIfAllItsInputsAre) {
  EXPECT_TRUE(update({}, {"k", kUnchanged, kNull}));
  EXPECT_TRUE(update({"k", kNull, kNull}, {"k", kUnchanged, kNull}));
  EXPECT_FALSE(update({"old", kNull, kNull}, {"k", kUnchanged, kNull}));
  commit(1);
  completer.flush();
  EXPECT_THAT(sink.committed, ElementsAre(kUnchanged, kUnchanged));
  EXPECT_EQ(evaluator.calls, 0);
}

TEST_F(Completing, ATransactionWhoseOnlyRowFailedIsNotEmpty) {
  insert(1, "a", "bad");
  insert_elsewhere(2, "x");
  commit(2);
  completer.flush();
  EXPECT_NE(completer.mark(1), 0);
  commit(1);
  EXPECT_THAT(sink.committed, ElementsAre("x"));
  EXPECT_THAT(sink.unreadable_in, ElementsAre(1));
}

TEST_F(Completing, LargeResultsAreTakenAFewAtATime) {
  evaluator.padding = kMiB;
  for (char key = 'a'; key <= 't'; ++key) insert(1, {key});
  commit(1);
  completer.flush();
  std::string keys;
  for (const std::string& cell : sink.committed) keys += cell.front();
  EXPECT_EQ(keys, "abcdefghijklmnopqrst");
  EXPECT_EQ(evaluator.calls, 3);
}

}  // namespace
}  // namespace tc::pgsource
