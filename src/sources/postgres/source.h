#pragma once

#include <memory>

#include "connector/source.h"
#include "sources/postgres/options.h"

namespace tc::pgsource {

/// A primary of PostgreSQL 14 or later, read through a logical replication slot with pgoutput.
[[nodiscard]] std::unique_ptr<Source> make_source(Options options);

}  // namespace tc::pgsource
