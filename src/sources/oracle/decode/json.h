// From OSON, in which a JSON column is stored, to JSON text.
#pragma once

#include <string>
#include <string_view>

namespace tc::oracle {

/// False, with nothing appended, if `stored` is not valid or has a part that is not known. Scalars that JSON
/// lacks become strings: times and intervals by ISO 8601, and binary values in hex.
[[nodiscard]] bool append_oson(std::string_view stored, std::string& to);

}  // namespace tc::oracle
