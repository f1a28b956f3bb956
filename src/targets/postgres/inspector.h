#pragma once

#include <memory>

#include "connector/target.h"
#include "targets/postgres/options.h"

namespace tc::pgtarget {

/// Implements Target::inspect. `options` must outlive the result.
[[nodiscard]] std::unique_ptr<Inspector> make_inspector(const Options& options, std::stop_token stop);

}  // namespace tc::pgtarget
