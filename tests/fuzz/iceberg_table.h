// An Iceberg table in memory, written and read through the lake's own log.
#pragma once

#include "memory_store.h"
#include "targets/lake/iceberg/catalog/catalog.h"
#include "targets/lake/iceberg/folder.h"
#include "targets/lake/versioned_log.h"

namespace tc::fuzz {

struct IcebergTable {
  explicit IcebergTable(int format_version = 3)
      : options{.path = "t", .format = lake::Format::iceberg, .format_version = format_version} {}

  [[nodiscard]] std::unique_ptr<lake::TableLog> open() {
    std::unique_ptr<lake::TableLog> log = lake::open_iceberg_log(store, options, *catalog, {"public", "t"});
    log->begin(log->restamped(1));
    return log;
  }

  /// Adds a data file of ten rows, which is only named, and makes these the deleted rows of the first file.
  static void commit(lake::TableLog& log, const roaring::Roaring& deleted = {}, bool replaces = false) {
    std::vector<lake::LakeColumn> columns{{.name = "id", .kind = Kind::int64},
                                          {.name = "tags", .is_list = true}};
    log.bind(columns);
    lake::TableCommit commit{
        .stamp = log.restamped(1), .columns = columns, .replaces = replaces, .file_columns = columns};
    ++commit.stamp.position.low;
    commit.added.push_back({.file = {.name = log.new_file_name(commit.stamp), .bytes = 100, .rows = 10},
                            .statistics = {{.nulls = 0, .least = 1, .greatest = 10}}});
    if (!deleted.isEmpty() && !log.files().empty()) commit.deleted_rows[log.files().begin()->first] = deleted;
    log.commit(commit);
  }

  MemoryStore store;
  lake::Options options;
  lake::IcebergFolder folder{.store = store, .options = options, .key = "t/"};
  std::unique_ptr<lake::Catalog> catalog =
      lake::open_file_catalog(store, options, nullptr, /*is_owner=*/true);
};

}  // namespace tc::fuzz
