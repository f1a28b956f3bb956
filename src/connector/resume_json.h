#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "model/error.h"

namespace tc {

/// A Checkpoint::resume that is a JSON object with that "format". Throws Gap if it is anything else.
[[nodiscard]] inline nlohmann::json resume_json(const std::string& text, std::string_view format) {
  auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || json.value("format", "") != format)
    throw OtherSource("The checkpoint is of another kind of source, or of a later version of TwinCommit.");
  return json;
}

}  // namespace tc
