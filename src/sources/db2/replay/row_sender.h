// Turns a committed transaction's entries into changes.
#pragma once

#include <absl/functional/function_ref.h>

#include <functional>
#include <optional>

#include "connector/key_order.h"
#include "sources/db2/replay/row_encoder.h"
#include "sources/db2/replay/transaction.h"

namespace tc::db2 {

class RowSender {
 public:
  /// A listing takes changes as they were logged, even if they do not tell which row they hit.
  RowSender(bool is_listing, std::function<void(const Change&)> on_change);

  /// `table_of` gives null for a part whose changes are not wanted. What cannot be sent is added to the
  /// transaction's troubles.
  void send(Transaction& transaction, absl::FunctionRef<const Table*(TableId)> table_of);

 private:
  struct Image {
    Rid rid = 0;
    std::string_view row;
  };
  struct HeldImage {
    Rid rid = 0;
    std::string row;
  };
  /// A row that overflows its page takes a record for its home, and one for each image that lies elsewhere.
  struct Unfinished {
    const Table* table = nullptr;
    Entry entry;
    OutOfRow outside;
    /// The home's old and new image, of which one at least is a pointer.
    std::optional<std::pair<HeldImage, HeldImage>> home;
    std::optional<HeldImage> old_overflow;
    std::optional<HeldImage> new_overflow;
  };

  [[nodiscard]] Unfinished& unfinished_of(const Table& table);
  void take_out_of_row(OutOfRow& outside, std::string_view bytes) const;
  void take_row(Unfinished& state, std::string_view old_row, std::string_view new_row);
  void send_row(Unfinished& state, Image before, Image after);
  [[nodiscard]] KeyOrder::Hash hash_of_key(const Table& table, Row row);
  void add_trouble(const Entry& entry, std::string what, bool is_malformed);

  bool is_listing_;
  std::function<void(const Change&)> on_change_;
  RowEncoder encoder_;
  KeyOrder order_;
  Transaction* transaction_ = nullptr;
  Entry entry_;
  std::vector<Unfinished> unfinished_;
  std::string before_;
  std::string after_;
  std::vector<Cell> cells_;
};

}  // namespace tc::db2
