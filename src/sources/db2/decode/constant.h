#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tc::db2 {

/// An SQL constant, as the catalog writes a default.
struct Constant {
  enum class Form : std::uint8_t {
    /// A number or a keyword.
    bare,
    /// UTF-8, without its quotes.
    text,
    /// From hexadecimal digits.
    bytes,
  };

  /// It may stand in a cast function, as in "SYSIBM"."BLOB"(''). Nothing for any other expression.
  [[nodiscard]] static std::optional<Constant> parse(std::string_view sql);

  Form form = Form::bare;
  std::string value;
};

}  // namespace tc::db2
