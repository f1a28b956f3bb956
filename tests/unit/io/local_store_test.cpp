#include "io/local_store.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/file.h>

#include <array>

#include "io/file.h"

namespace tc {
namespace {

TEST(LocalStore, ReplacesAnObjectButNotItsLinkedCopies) {
  const std::filesystem::path root = testing::TempDir() + unique_name();
  const auto store = make_local_store(root);
  for (const char* bytes : {"8", "9", "10", "11", "21", "2", "", "3"}) {
    store->put("hint", bytes);
    EXPECT_EQ(store->get("hint"), bytes);
  }
  const File opened(root / "hint", O_RDONLY, 0, "");
  store->put("hint", "2");
  EXPECT_EQ(opened.read_all(), "2") << "one byte changes in place";
  std::filesystem::create_hard_link(root / "hint", root / "copy");
  store->put("hint", "4");
  EXPECT_EQ(store->get("hint"), "4");
  EXPECT_EQ(store->get("copy"), "2");
  std::filesystem::remove_all(root);
}

TEST(LocalStore, AddsObjectsToSeveralFolders) {
  const std::filesystem::path root = testing::TempDir() + unique_name();
  const auto store = make_local_store(root);
  store->add_all(std::to_array<Object>(
      {{.key = "a/one", .bytes = "1"}, {.key = "a/two", .bytes = "2"}, {.key = "b/three", .bytes = "3"}}));
  EXPECT_THAT(store->list("a/"), testing::ElementsAre("one", "two"));
  EXPECT_EQ(store->get("b/three"), "3");
  std::filesystem::remove_all(root);
}

TEST(LocalStore, RemovesAnUnfinishedFileOnlyOnceItsWriterIsGone) {
  const std::filesystem::path root = testing::TempDir() + unique_name();
  const auto store = make_local_store(root);
  store->put("whole", "1");
  const std::filesystem::path unfinished = root / ".tc-unfinished-1";
  {
    const File written(unfinished, O_WRONLY | O_CREAT, 0666, "");
    ASSERT_EQ(::flock(written.descriptor(), LOCK_EX), 0);
    EXPECT_THAT(store->list(""), testing::ElementsAre("whole"));
    EXPECT_TRUE(std::filesystem::exists(unfinished));
  }
  EXPECT_THAT(store->list(""), testing::ElementsAre("whole"));
  EXPECT_FALSE(std::filesystem::exists(unfinished));
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace tc
