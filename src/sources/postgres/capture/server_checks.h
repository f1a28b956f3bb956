#pragma once

#include "connector/finding.h"
#include "sources/postgres/capture/catalog.h"

namespace tc::pgsource {

/// The server's release and settings, our role's rights, and the user's publication.
[[nodiscard]] Findings check_server(pg::Connection& connection, const Options& options,
                                    const Catalog& catalog, bool needs_new_slot);

}  // namespace tc::pgsource
