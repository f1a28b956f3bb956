// Takes a row image apart. All of this throws Malformed.
#pragma once

#include <string_view>
#include <vector>

#include "sources/db2/decode/table.h"

namespace tc::db2 {

enum class RowForm : std::uint8_t {
  /// At its home.
  plain,
  /// Away from its home, which holds a pointer.
  overflow,
  pointer,
  /// The server's own.
  internal,
};

[[nodiscard]] RowForm form_of(std::string_view row);

struct StoredValue {
  enum class Form : std::uint8_t {
    null,
    /// `bytes` is the value.
    present,
    /// `bytes` is a descriptor.
    out_of_row,
    system_default,
  };

  Form form = Form::null;
  std::string_view bytes;

  bool operator==(const StoredValue&) const = default;
};

/// Replaces `values`. A row from before a column was added has fewer than the table.
void split_stored_row(const Table& table, std::string_view row, std::vector<StoredValue>& values);

/// The column number under which a row's out-of-row VARCHARs are logged together.
constexpr std::uint16_t kBundleColumn = 0xFFFF;
/// One column's value in them, for a row of that many columns.
[[nodiscard]] std::string_view bundled_value(std::string_view bundle, std::size_t column, std::size_t columns,
                                             ByteOrder order);

}  // namespace tc::db2
