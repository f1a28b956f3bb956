#pragma once

#include <memory>

#include "clients/postgres/connection.h"
#include "connector/target.h"
#include "targets/postgres/options.h"

namespace tc::pgtarget {

/// `lease` holds the pipeline's owner lock. `options` must outlive the result.
[[nodiscard]] std::unique_ptr<Writer> make_writer(const Options& options,
                                                  std::unique_ptr<pg::Connection> lease,
                                                  std::stop_token stop);

}  // namespace tc::pgtarget
