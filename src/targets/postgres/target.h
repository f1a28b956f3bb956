#pragma once

#include <memory>

#include "connector/target.h"
#include "targets/postgres/options.h"

namespace tc::pgtarget {

/// PostgreSQL 14 or later. The checkpoint is a row that each batch's transaction updates.
[[nodiscard]] std::unique_ptr<Target> make_target(Options options);

}  // namespace tc::pgtarget
