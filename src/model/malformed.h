// For decoders of bytes that nothing vouches for.
#pragma once

#include <stdexcept>
#include <string_view>

namespace tc {

/// Bytes break their format. `what()` is a clause such as "a row is cut short", with no row value in it.
/// Whoever knows where the bytes came from makes an Error of it.
class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The log is sound, but does not tell what became of a table's rows. `what()` is a clause, too.
class Untold : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void malformed(const char* what) { throw Malformed(what); }

inline void require(bool holds, const char* otherwise) {
  if (!holds) malformed(otherwise);
}

[[nodiscard]] inline std::string_view slice(std::string_view bytes, std::size_t at, std::size_t size) {
  require(at <= bytes.size() && size <= bytes.size() - at, "a field lies past the end of its record");
  return {bytes.data() + at, size};
}

}  // namespace tc
