// The buffers that one fetch fills.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tc::odbc {

struct Block {
  static constexpr std::size_t kRows = 64;

  struct Column {
    enum class Form : std::uint8_t { text, bytes, real };

    Form form = Form::text;
    /// Its value is `whole`, and may be of any size.
    bool is_long = false;
    /// In bytes, without the terminator.
    std::size_t width = 0;
    std::vector<char16_t> values;
    std::array<std::int64_t, kRows> lengths{};
    std::string whole;

    /// The driver lays numbers side by side, whatever size it is given.
    [[nodiscard]] std::size_t stride() const { return (width + 1) / 2 + (form == Form::real ? 0 : 1); }
  };

  std::vector<Column> columns;
  std::size_t used_columns = 0;
  std::array<std::uint16_t, kRows> statuses{};
};

}  // namespace tc::odbc
