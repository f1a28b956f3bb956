#pragma once

// What `verify` found, in the forms that people and programs read. Unlike a status, these hold keys.

#include <span>
#include <string>

#include "agent/verify/verdict.h"

namespace tc {

[[nodiscard]] std::string verdict_text(const Verdict& verdict);
[[nodiscard]] std::string verdicts_json(std::span<const Verdict> verdicts);

}  // namespace tc
