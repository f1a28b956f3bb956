#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sources/postgres/capture/chosen_table.h"
#include "sources/postgres/capture/expressions.h"
#include "sources/postgres/decode/visibility.h"
#include "sources/postgres/options.h"

namespace tc::pgsource {

/// One reading of the catalog.
struct Catalog {
  Visibility visibility;
  /// Past every commit that it sees.
  Lsn read_at = 0;
  std::optional<Publication> publication;
  std::vector<ChosenTable> tables;
  /// The chosen ones that are left out of `tables`, as the caller holds them, and their estimated bytes.
  std::map<TableName, std::uint64_t> unchanged;
  /// Relations that the publication lists and no table without a problem needs.
  std::vector<TableName> surplus;
  /// About the choice of tables.
  Findings findings;
};

class CatalogReader {
 public:
  /// `options` must outlive the reader.
  CatalogReader(const Options& options, const Charset& charset)
      : options_(options), raw_text_(charset.is_raw()) {}

  /// `held` has the digests of tables without a problem that need not be described again.
  [[nodiscard]] Catalog read(pg::Connection& connection, const std::set<pg::Digest>& held = {});

 private:
  Catalog read_in_transaction(pg::Connection& connection, const std::set<pg::Digest>& held);

  const Options& options_;
  bool raw_text_;
  Expressions expressions_;
};

/// Learns how the database's text is to be read.
[[nodiscard]] Charset read_charset(pg::Connection& connection);

}  // namespace tc::pgsource
