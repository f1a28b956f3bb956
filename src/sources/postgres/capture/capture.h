#pragma once

#include <memory>

#include "connector/source.h"
#include "sources/postgres/options.h"

namespace tc::pgsource {

/// Implements Source::open and Source::observe. `options` must outlive the result.
[[nodiscard]] std::unique_ptr<Capture> open_capture(const Options& options, Role role,
                                                    const PipelineState& state, const std::stop_token& stop);

}  // namespace tc::pgsource
