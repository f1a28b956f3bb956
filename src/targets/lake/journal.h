#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "io/object_store.h"
#include "model/error.h"

namespace tc::lake {

/// Numbered JSON objects in one folder. Only one writer can add each number, which makes the latest a value
/// that is compared and swapped.
class Journal {
 public:
  /// `store` must outlive the journal.
  Journal(ObjectStore& store, std::string folder) : store_(store), folder_(std::move(folder)) {}

  /// In order.
  [[nodiscard]] std::vector<std::int64_t> numbers();
  /// Null if it has been removed. Throws for a format that this release does not know.
  [[nodiscard]] nlohmann::json read(std::int64_t number) const;
  /// False if another writer has got as far, or further. With `replaces_earlier`, those before it that
  /// `numbers` or `add` has seen are removed.
  [[nodiscard]] bool add(std::int64_t number, nlohmann::json entry, bool replaces_earlier);
  /// As `add`, but false also if `last` is gone, as it is when the folder has been removed.
  [[nodiscard]] bool add_after(std::int64_t last, nlohmann::json entry, bool replaces_earlier);
  /// For a journal that was empty, where writers may choose different numbers. False, and taken back, unless
  /// it is the only entry.
  [[nodiscard]] bool add_first(std::int64_t number, nlohmann::json entry);
  void overwrite(std::int64_t number, nlohmann::json entry) const;
  void clear();

 private:
  [[nodiscard]] std::string key(std::int64_t number) const;

  ObjectStore& store_;
  std::string folder_;
  /// As last seen.
  std::vector<std::int64_t> numbers_;
};

/// Another instance has written where this one meant to.
[[nodiscard]] Error overtaken(const std::string& what);

}  // namespace tc::lake
