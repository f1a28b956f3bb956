#pragma once

#include <functional>
#include <iosfwd>
#include <string>

#include "connector/finding.h"

namespace tc {

/// What the tools can ask. Neither changes anything, and both may throw Error.
struct PipelineProbe {
  /// As status_json gives it: from the running instance, or else from the checkpoint.
  std::function<std::string()> status;
  /// What would keep the source from being read.
  std::function<Findings()> check_source;
};

/// Answers Model Context Protocol messages, one a line, until `in` ends.
void serve_mcp(const PipelineProbe& probe, std::istream& in, std::ostream& out);

}  // namespace tc
