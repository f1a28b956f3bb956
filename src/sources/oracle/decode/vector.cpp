#include "sources/oracle/decode/vector.h"

namespace tc::oracle {

std::string Fields::pack(std::span<const std::string> fields, const Dialect& dialect) {
  std::string bytes;
  const auto add_length = [&](std::size_t length) {
    require(length <= UINT16_MAX, "a vector has too many fields, or too long a one");
    bytes += bytes_of(dialect.ordered(static_cast<std::uint16_t>(length)));
  };
  add_length(2 * (fields.size() + 1));
  for (const std::string& field : fields) add_length(field.size());
  bytes.resize(padded(bytes.size()));
  for (const std::string& field : fields) bytes.append(field).resize(padded(bytes.size()));
  return bytes;
}

}  // namespace tc::oracle
