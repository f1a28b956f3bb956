#pragma once

// The publication that TwinCommit makes for itself.

#include <map>
#include <string>

#include "sources/postgres/capture/catalog.h"

namespace tc::pgsource {

/// Makes an empty one, in place of any that exists.
void create_publication(pg::Connection& connection, const std::string& name);
void drop_publication(pg::Connection& connection, const std::string& name);

/// Reads the catalog, after making our publication list exactly the leaves of the tables that have no
/// problem. A leaf that could not be added has that as its obstacle. An observer only reads.
/// `held` is as for the reader, and only of tables whose leaves are all published.
[[nodiscard]] Catalog publish_and_read(pg::Connection& connection, const Options& options, Role role,
                                       CatalogReader& reader, const std::set<pg::Digest>& held = {});

}  // namespace tc::pgsource
