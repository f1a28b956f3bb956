#pragma once

#include "sources/postgres/capture/chosen_table.h"

namespace tc::pgsource {

/// Gives the tables their digests, and returns the types that they use.
[[nodiscard]] pg::TypeCatalog read_digests(pg::Connection& connection, const Relations& relations,
                                           const std::optional<Publication>& publication,
                                           std::span<ChosenTable> tables);

}  // namespace tc::pgsource
