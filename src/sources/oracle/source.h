#pragma once

#include <memory>

#include "connector/source.h"
#include "sources/oracle/options.h"

namespace tc::oracle {

[[nodiscard]] std::unique_ptr<Source> make_source(Options options);

}  // namespace tc::oracle
