#include "targets/lake/journal.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "memory_store.h"

namespace tc::lake {
namespace {

using testing::ElementsAre;

TEST(Journal, AnEntryReplacesThoseBeforeItOnlyIfItSaysSo) {
  fuzz::MemoryStore store;
  Journal journal(store, "state/");
  ASSERT_TRUE(journal.add_after(0, {}, /*replaces_earlier=*/true));
  ASSERT_TRUE(journal.add_after(1, {}, /*replaces_earlier=*/false));
  EXPECT_THAT(Journal(store, "state/").numbers(), ElementsAre(1, 2));
  ASSERT_TRUE(journal.add_after(2, {}, /*replaces_earlier=*/true));
  EXPECT_THAT(journal.numbers(), ElementsAre(3));
}

TEST(Journal, OnlyOneFirstEntryCountsWhateverTheNumbers) {
  fuzz::MemoryStore store;
  ASSERT_TRUE(Journal(store, "owner/").add_first(5, {}));
  for (const int number : {4, 5, 6}) EXPECT_FALSE(Journal(store, "owner/").add_first(number, {}));
  EXPECT_THAT(Journal(store, "owner/").numbers(), ElementsAre(5));
}

TEST(Journal, AWriterThatSleptAddsNothingThatCountsAndRemovesNothingThatIsNeeded) {
  fuzz::MemoryStore store;
  Journal sleeper(store, "state/");
  ASSERT_TRUE(sleeper.add(1, {}, /*replaces_earlier=*/true));
  Journal owner(store, "state/");
  ASSERT_THAT(owner.numbers(), ElementsAre(1));
  ASSERT_TRUE(owner.add(2, {}, /*replaces_earlier=*/true));
  EXPECT_FALSE(sleeper.add(2, {}, /*replaces_earlier=*/true));
  ASSERT_TRUE(owner.add(3, {}, /*replaces_earlier=*/true));
  ASSERT_TRUE(owner.add(4, {}, /*replaces_earlier=*/false));

  EXPECT_FALSE(sleeper.add_after(1, {}, /*replaces_earlier=*/true));
  EXPECT_FALSE(sleeper.add(2, {}, /*replaces_earlier=*/true));
  EXPECT_THAT(owner.numbers(), ElementsAre(2, 3, 4));
  ASSERT_TRUE(owner.add(5, {}, /*replaces_earlier=*/true));
  EXPECT_THAT(owner.numbers(), ElementsAre(5));
}

}  // namespace
}  // namespace tc::lake
