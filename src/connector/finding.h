#pragma once

#include <string>
#include <vector>

#include "model/error.h"

namespace tc {

/// Something that a check found amiss.
struct Finding {
  std::string cause;
  std::string fix;
  /// Statements that carry out the fix, on the side that reported it. Empty if it takes a person.
  std::vector<std::string> statements;
  /// A warning does not keep a pipeline from starting.
  bool is_warning = false;
  bool is_other_source = false;

  [[nodiscard]] static Finding of(const Error& error) {
    return {.cause = error.what(),
            .fix = error.fix(),
            .is_other_source = dynamic_cast<const OtherSource*>(&error) != nullptr};
  }

  /// The fix with its statements.
  [[nodiscard]] std::string full_fix() const {
    std::string text = fix;
    for (const std::string& statement : statements) text += ' ' + statement + ';';
    return text;
  }

  bool operator==(const Finding&) const = default;
};

using Findings = std::vector<Finding>;

}  // namespace tc
