#pragma once

#include "sources/postgres/capture/catalog_watch.h"
#include "sources/postgres/capture/control.h"
#include "sources/postgres/capture/slot.h"

namespace tc::pgsource {

/// What the parts of one capture share. All of it outlives them.
struct CaptureParts {
  const Options& options;
  Role role;
  const Charset& charset;
  const Slot& slot;
  Control& control;
  CatalogWatch& catalog;
};

}  // namespace tc::pgsource
