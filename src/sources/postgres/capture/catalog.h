#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "clients/postgres/types.h"
#include "connector/finding.h"
#include "sources/postgres/capture/relations.h"
#include "sources/postgres/decode/relation.h"
#include "sources/postgres/decode/visibility.h"
#include "sources/postgres/options.h"

namespace tc::pgsource {

/// How a leaf came into a table that had been copied without it. All zero for any other.
struct Arrival {
  /// The commit that has its rows.
  Lsn at = 0;
  /// The snapshot under which they were read, and a place in the log after all commits that this sees.
  std::string snapshot;
  Lsn until = 0;

  bool operator==(const Arrival&) const = default;
};

/// A relation that holds rows: an ordinary table, or a leaf partition. Only these are published and copied,
/// since a published root would hide a leaf's TRUNCATE and break writes to a new leaf that has no identity.
struct Leaf {
  Relation relation;
  std::vector<Layout::Field> fields;
  Formulas formulas;
  /// As in a Layout.
  Lsn settled = 0;
  /// Changes when it leaves the table or the publication, even if it comes back.
  std::string membership;
  Path path;
  bool is_published = false;
  /// Why it cannot be published. Unless it is new, that is the table's problem.
  std::optional<Finding> obstacle;
  /// The table's copy lacks it, and it is still to be loaded.
  bool is_new = false;
  Arrival arrival;
};

struct ChosenTable {
  Oid oid = 0;
  /// Not yet numbered. A CatalogWatch keeps the columns only in the numbered one.
  Schema schema;
  /// For each column.
  std::vector<pg::BinaryForm> forms;
  std::vector<EnumColumn> enums;
  /// For the types that other columns are made of, whose logged values are not checked: as
  /// TypeCatalog::edits.
  std::map<Oid, std::vector<Xid>> type_edits;
  /// By the id of each column: what changes with each ALTER of it.
  std::map<std::uint32_t, std::string> stamps;
  std::vector<Leaf> leaves;
  std::optional<Finding> problem;
  /// Of all that the rest was made from. None with a generated column, whose expression may name anything.
  std::optional<pg::Digest> digest;

  /// As in a SourceTable.
  [[nodiscard]] std::string identity() const { return std::to_string(oid); }
  [[nodiscard]] std::vector<std::string> partitions() const;
  [[nodiscard]] std::uint64_t estimated_bytes() const;
  [[nodiscard]] std::vector<Oid> leaf_oids() const;
  [[nodiscard]] bool has_new_leaves() const;
  /// Its problem, or else the obstacle of a leaf that is not new.
  [[nodiscard]] std::optional<Finding> any_problem() const;
};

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
  void fill_expressions(pg::Connection& connection, const Catalog& catalog, pg::TypeCatalog& types,
                        std::map<Oid, std::vector<Attribute>>& attributes);

  const Options& options_;
  bool raw_text_;
  /// By stamp. Reading one takes a lock, and a long one on its table would hold up all the others.
  std::map<std::string, std::string> expressions_;
};

/// Learns how the database's text is to be read.
[[nodiscard]] Charset read_charset(pg::Connection& connection);

}  // namespace tc::pgsource
