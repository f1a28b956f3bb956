#pragma once

#include <memory>

#include "connector/target.h"
#include "targets/lake/lease.h"

namespace tc::lake {

/// `options` must outlive the result.
[[nodiscard]] std::unique_ptr<Writer> make_writer(const Options& options, std::unique_ptr<Lease> lease,
                                                  const std::stop_token& stop);

}  // namespace tc::lake
