// Oracle and Db2 check a key only at the end of a statement, so `SET id = id + 1` logs rows that take a key
// before its holder has left it. A target would lose that holder. So an update of a key waits until no more
// of its statement can come, and is then passed on after the one that frees the new key.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "model/change.h"

namespace tc {

/// For one transaction at a time. Rows and keys are given as hashes that cover their table.
class KeyOrder {
 public:
  using Hash = std::uint64_t;
  struct Keys {
    Hash row = 0;
    Hash before = 0;
    Hash after = 0;
    /// What the row goes by from here on, if that is not the same.
    Hash new_row = row;
  };
  /// Why `on_loss` is called.
  static constexpr std::string_view kLoss = "a transaction changed very many keys, or had rows trade them";

  /// `on_loss` takes the schema of a table whose changes cannot be put in order.
  KeyOrder(std::function<void(const Change&)> on_change, std::function<void(SchemaNumber)> on_loss)
      : on_change_(std::move(on_change)), on_loss_(std::move(on_loss)) {}

  /// An insert, too, can take a key early, if its transaction also has other changes.
  void begin(bool watches_inserts) { watches_inserts_ = watches_inserts; }
  /// Else a change that keeps its key may pass it by.
  [[nodiscard]] bool is_watching() const { return watches_inserts_ || !moves_.empty(); }
  void add(const Change& change, Keys keys);
  void finish();

 private:
  struct Move {
    Keys keys;
    /// Empty once it is passed on.
    std::string record;
  };

  void release(std::size_t first);
  void arrive(Keys keys);

  std::function<void(const Change&)> on_change_;
  std::function<void(SchemaNumber)> on_loss_;
  bool watches_inserts_ = false;
  std::vector<Move> moves_;
  std::size_t held_bytes_ = 0;
  bool has_forgotten_ = false;
  absl::flat_hash_map<Hash, std::size_t> by_row_;
  absl::flat_hash_map<Hash, std::size_t> by_old_key_;
  /// The row that was last given each key.
  absl::flat_hash_map<Hash, Hash> arrivals_;
};

}  // namespace tc
