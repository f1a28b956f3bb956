#pragma once

#include <optional>
#include <vector>

#include "agent/settings.h"
#include "connector/source.h"
#include "connector/target.h"

namespace tc {

struct Preflight {
  /// By the side on which their statements are to run.
  Findings source;
  Findings target;
  std::size_t tables = 0;

  [[nodiscard]] bool passed() const;
};

/// Checks both sides, and changes neither. `stored` is as for Source::check.
[[nodiscard]] Preflight preflight(Source& source, Target& target, const Settings& settings,
                                  const std::optional<PipelineState>& stored, const std::stop_token& stop);

/// Throws if `filter` gives up a table of the pipeline, and has a pattern that has never matched one.
void require_no_mistyped_table(Source& source, const TableFilter& filter, const PipelineState& stored,
                               const std::stop_token& stop);

/// False if it cannot be asked: the instance that runs may reach a source that this machine cannot.
[[nodiscard]] bool is_other_source(Source& source, const PipelineState& stored, const std::stop_token& stop);

/// For a command that needs what a first run stores.
[[nodiscard]] Error not_started(const Settings& settings);

}  // namespace tc
