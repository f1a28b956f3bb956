// What the body of a record does to a table. All of this throws Malformed.
#pragma once

#include <absl/functional/function_ref.h>

#include "sources/db2/decode/record.h"

namespace tc::db2 {

struct Work {
  enum class Kind : std::uint8_t {
    insert,
    remove,
    update,
    undo_insert,
    undo_remove,
    undo_update,
    /// Out-of-row data follows, and then its row.
    out_of_row,
    undo_out_of_row,
    lob_data,
    /// The column's value is as it was.
    lob_kept,
    /// Its new value is not in the log, or only in part.
    lob_untold,
    truncate,
    create,
    initialize,
    drop,
    /// DDL after which old rows still read the same, unless the catalog shows otherwise.
    alter,
    alter_column,
    reorganize,
    /// DDL after which they do not.
    new_layout,
    /// The same, and the columns after them move up.
    drop_columns,
    /// Rows come or go with no record of them.
    unlogged,
    capture_off,
    /// The text of a statement, which need not be about a table.
    statement,
    nothing,
    unknown,
  };

  Work(const Record& record, ByteOrder order);

  /// For an insert, a delete or an update, or the undoing of one, for which the rows are empty. One record
  /// can insert many.
  void for_each_row(
      absl::FunctionRef<void(Rid, std::string_view old_row, std::string_view new_row)> visit) const;
  /// These two are for LOBs.
  [[nodiscard]] std::uint16_t column() const;
  [[nodiscard]] std::string_view data() const;

  Kind kind = Kind::unknown;
  TableId table = 0;
  std::uint8_t component = 0;
  std::uint8_t function = 0;

 private:
  [[nodiscard]] Kind kind_of_data_manager() const;
  [[nodiscard]] Kind kind_of_lob() const;
  [[nodiscard]] std::string_view row_at(std::size_t at) const;

  std::string_view body_;
  ByteOrder order_;
};

/// Of a `load` record.
[[nodiscard]] inline TableId loaded_table(const Record& record, ByteOrder order) {
  return table_id(order.u16(record.body, 4), order.u16(record.body, 6));
}

}  // namespace tc::db2
