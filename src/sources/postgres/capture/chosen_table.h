#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "clients/postgres/types.h"
#include "connector/source.h"
#include "sources/postgres/capture/relations.h"
#include "sources/postgres/decode/relation.h"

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
  /// A CatalogWatch keeps its attributes only if it is new or has formulas.
  Relation relation;
  /// What `shape_of` makes of those.
  pg::Digest shape = 0;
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
  /// By the id of each column: what changes with each ALTER of it. A CatalogWatch does not keep them.
  std::map<std::uint32_t, std::string> stamps;
  /// The root's.
  std::vector<std::uint32_t> identity_stamp;
  std::vector<Leaf> leaves;
  /// The identities of its partitions, or else of the tables that inherit from it. Those that are not chosen
  /// count too.
  std::vector<std::string> descendants;
  std::optional<Finding> problem;
  /// Of all that the rest was made from. None with a generated column, whose expression may name anything.
  std::optional<pg::Digest> digest;

  /// As in a SourceTable.
  [[nodiscard]] std::string identity() const { return std::to_string(oid); }
  /// What tells it from other tables, and its relatives, with `database` as in a SourceTable.
  [[nodiscard]] SourceTable reported(std::string database) const;
  [[nodiscard]] std::uint64_t estimated_bytes() const;
  [[nodiscard]] std::vector<Oid> leaf_oids() const;
  [[nodiscard]] bool has_new_leaves() const;
  /// Its problem, or else the obstacle of a leaf that is not new.
  [[nodiscard]] std::optional<Finding> any_problem() const;
};

/// Those whose attributes describe the tables.
[[nodiscard]] std::vector<Oid> relations_of(std::span<const ChosenTable> tables, const Relations& relations);

}  // namespace tc::pgsource
