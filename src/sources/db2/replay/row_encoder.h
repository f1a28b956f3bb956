#pragma once

#include <map>
#include <string>
#include <vector>

#include "sources/db2/decode/row.h"

namespace tc::db2 {

/// What was logged before a row, for its values that lie outside it.
struct OutOfRow {
  enum class State : std::uint8_t { given, kept, untold };
  struct Value {
    State state = State::given;
    std::string bytes;
  };

  std::map<std::uint32_t, Value> columns;
};

/// Makes rows of the model from the images of one change. Throws Malformed and Untold.
class RowEncoder {
 public:
  /// What a row has no values for.
  struct Lacks {
    bool any = false;
    bool key = false;
  };

  /// Either is empty if there is none. `table` and the images must last for the calls that follow.
  void split(const Table& table, std::string_view old_row, std::string_view new_row);
  [[nodiscard]] bool may_change_key() const;
  /// Both replace `to`. With `nulls_unknown`, a value that is not known is NULL and not unchanged.
  Lacks encode_old(bool nulls_unknown, std::string& to) const;
  Lacks encode_new(const OutOfRow& outside, std::string& to) const;

 private:
  /// Appends a cell, unless the value is out of row.
  [[nodiscard]] bool append_in_row(const std::vector<StoredValue>& values, std::size_t at,
                                   std::string& to) const;

  const Table* table_ = nullptr;
  std::vector<StoredValue> old_;
  std::vector<StoredValue> new_;
};

}  // namespace tc::db2
