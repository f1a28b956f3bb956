#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clients/oci/context.h"
#include "clients/oci/query.h"

namespace tc::oci {

/// The buffers that a fetch fills for one column. The client keeps their addresses.
class ColumnBuffer {
 public:
  /// Defines the statement's column, counted from 1.
  ColumnBuffer(const Context& context, void* statement, std::uint32_t position, const Output& output,
               std::uint32_t rows);
  ColumnBuffer(const ColumnBuffer&) = delete;
  ColumnBuffer& operator=(const ColumnBuffer&) = delete;

  /// How many rows one fetch should take.
  [[nodiscard]] static std::uint32_t batch_rows(const Query& query);
  /// Once for each fetched row. Lasts until the next call.
  [[nodiscard]] std::optional<std::string_view> take(std::size_t row);

 private:
  static std::int32_t give_piece(void* self, void* define, std::uint32_t row, void** buffer,
                                 std::uint32_t** length, std::uint8_t* piece, void** indicator,
                                 std::uint16_t** code) noexcept;
  [[nodiscard]] std::string_view read_lob(void* locator);

  const Context& context_;
  Output output_;
  std::size_t width_;
  /// An array of values, or one LONG or LOB.
  std::string bytes_;
  std::vector<std::int16_t> indicators_;
  std::vector<std::uint32_t> lengths_;
  std::vector<void*> locators_;
  std::vector<Handle> owned_locators_;
  /// Of a LONG, before the piece whose length is lengths_[0].
  std::size_t filled_ = 0;
};

}  // namespace tc::oci
