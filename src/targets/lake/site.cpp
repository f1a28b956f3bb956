#include "targets/lake/site.h"

#include "targets/lake/iceberg/catalog/catalog.h"

namespace tc::lake {

Site::Site(const Options& options, const std::stop_token& stop, bool is_owner)
    : options_(options), store_(options.open_store(stop)) {
  if (options.format != Format::iceberg) return;
  const CatalogOptions& catalog = options.catalog;
  if (catalog.type == CatalogType::rest) {
    catalog_ = open_rest_catalog(catalog, stop);
  } else {
    catalog_ = open_file_catalog(
        *store_, options, catalog.type == CatalogType::hive ? open_hive_metastore(catalog, stop) : nullptr,
        is_owner);
  }
}

Site::~Site() = default;

std::unique_ptr<TableLog> Site::open_log(const TableName& table) const {
  if (catalog_) return open_iceberg_log(*store_, options_, *catalog_, table);
  std::string folder = options_.table_folder(table);
  return options_.format == Format::delta ? open_delta_log(*store_, options_, std::move(folder))
                                          : open_plain_log(*store_, std::move(folder));
}

}  // namespace tc::lake
