#pragma once

#include <memory>

#include "connector/target.h"
#include "targets/lake/options.h"

namespace tc::lake {

/// Implements Target::inspect. `options` must outlive the result.
[[nodiscard]] std::unique_ptr<Inspector> make_inspector(const Options& options, const std::stop_token& stop);

}  // namespace tc::lake
