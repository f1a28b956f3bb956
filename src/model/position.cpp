#include "model/position.h"

#include <charconv>
#include <format>

#include "model/error.h"

namespace tc {

std::string Position::text() const { return std::format("{:016X}{:016X}{:016X}", high, low, tie); }

Position Position::parse(std::string_view text) {
  constexpr std::size_t kDigits = 16;
  Position position;
  if (text.size() == 3 * kDigits) {
    const char* at = text.data();
    for (std::uint64_t* part : {&position.high, &position.low, &position.tie}) {
      std::from_chars(at, at + kDigits, *part, 16);
      at += kDigits;
    }
  }
  if (position.text() != text) {
    throw Error(ErrorKind::corrupt, "A stored log position is damaged.",
                "Restore the pipeline's state from a backup of the target.");
  }
  return position;
}

}  // namespace tc
