#pragma once

#include "connector/source.h"
#include "sources/oracle/dictionary/catalog.h"

namespace tc::oracle {

/// The chosen tables, and what the dictionary alone shows to be amiss.
[[nodiscard]] SourceReport report_tables(const Catalog& catalog, const TableFilter& filter);

}  // namespace tc::oracle
