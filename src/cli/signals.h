#pragma once

#include <stop_token>

namespace tc {

/// A token that SIGTERM or SIGINT triggers. A second signal ends the process at once, which is as safe.
/// To be called once, before any other thread starts.
[[nodiscard]] std::stop_token stop_on_signal();

}  // namespace tc
