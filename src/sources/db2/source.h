#pragma once

#include <memory>

#include "connector/source.h"
#include "sources/db2/options.h"

namespace tc::db2 {

[[nodiscard]] std::unique_ptr<Source> make_source(Options options);

}  // namespace tc::db2
