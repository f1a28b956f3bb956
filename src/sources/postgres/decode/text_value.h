#pragma once

#include <string>
#include <string_view>

#include "model/schema.h"

namespace tc::pgsource {

/// Appends the encoding of a value that the server gave as text, under the settings that every connection
/// pins. The bytes are those that the server would have sent in binary. Throws `corrupt`.
void append_parsed(Kind kind, std::string_view text, std::string& to);

}  // namespace tc::pgsource
