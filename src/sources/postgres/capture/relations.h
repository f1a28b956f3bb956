#pragma once

// The rows of the source's catalog, read with no judgement of them.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "clients/postgres/connection.h"
#include "sources/postgres/decode/wire.h"

namespace tc::pgsource {

struct Publication {
  /// Changes whenever the publication is made anew or its options are altered.
  std::string stamp;
  bool all_tables = false;
  bool all_operations = false;
  bool via_root = false;
  bool sends_generated = false;
};

struct Attribute {
  std::uint32_t number = 0;
  std::string name;
  Oid type = 0;
  std::int32_t modifier = 0;
  std::string declared_type;
  /// Empty if it is the type's own.
  std::string collation;
  /// Empty only if the type has none.
  std::string effective_collation;
  /// For a generated column: changes with its expression, and with the names in it.
  std::string expression_stamp;
  std::string expression;
  /// The numbers of the attributes that the expression reads, without the system's.
  std::vector<std::uint32_t> inputs;
  /// The present names of the functions that it calls.
  std::string functions;
  /// Those of its constants and casts.
  std::vector<Oid> named_types;
  /// Equal for two expressions that do the same with the same attribute numbers.
  pg::Digest tree = 0;
  /// Changes when the expression is replaced, and not with the names in it.
  Oid expression_id = 0;
  bool is_virtual = false;
  /// Changes with each ALTER of the column.
  std::string stamp;
  /// Rows from before it was added read as a value that is not null.
  bool has_older_value = false;
  /// Its text. In a database whose text may not convert, only if that is ASCII.
  std::optional<std::string> older_value;
};

/// An ordinary, partitioned or foreign table.
struct Relation {
  Oid oid = 0;
  TableName name;
  bool is_partitioned = false;
  /// False for unlogged and foreign tables.
  bool is_logged = false;
  bool is_from_extension = false;
  Oid parent = 0;
  std::vector<Oid> partitions;
  /// The tables that inherit from an ordinary one, which may be temporary.
  std::vector<Oid> children;
  /// Changes when a partition is attached again.
  std::string attachment;
  Oid file = 0;
  std::uint64_t estimated_bytes = 0;

  /// As pg_class.relreplident.
  char identity = 'd';
  /// Attribute numbers. A deferrable primary key does not count.
  std::vector<std::uint32_t> primary_key;
  std::vector<std::uint32_t> identity_index;
  /// Empty without such an index. All its numbers change if rows may have been deleted while it had none, and
  /// only some when it is rebuilt or its column is widened.
  std::vector<std::uint32_t> identity_stamp;
  /// Of a partition: those that are checked at each row. Its part of its root's key can be deferrable.
  std::vector<std::vector<std::uint32_t>> unique_keys;
  /// Changes when the primary key is made anew, but not when its index is rebuilt.
  Oid primary_key_constraint = 0;

  std::string owner;
  bool may_alter = false;
  bool may_read = false;
  bool hides_rows = false;

  /// The OIDs of the rows that put it in the publication, by itself and by its schema.
  Oid listing = 0;
  Oid schema_listing = 0;
  /// If it is published by its schema: changes when it is moved to another.
  std::string schema_stamp;
  /// The publication has a row filter or a column list for it.
  bool is_filtered = false;

  /// Of all but `partitions`, `attributes` and `estimated_bytes`.
  pg::Digest digest = 0;
  /// With those that are dropped.
  std::uint32_t attribute_count = 0;
  /// Filled by read_attributes.
  std::vector<Attribute> attributes;
};

/// Enough of a relation's attributes to tell whether they have changed, for far less than reading them.
struct Outline {
  /// Of all that an Attribute has from elsewhere than its type or its expression.
  pg::Digest digest = 0;
  std::vector<Oid> types;
  bool has_generated = false;
};

using Relations = std::map<Oid, Relation>;

/// For a FROM list that has a transaction's `id` as an int8. It adds the epoch, and gives the xid8 `full_id`.
constexpr std::string_view kFullId = R"sql(CAST(pg_snapshot_xmin(pg_current_snapshot())::text AS int8) near,
  CAST((near + ((id - near + 2147483648) & 4294967295) - 2147483648)::text AS xid8) full_id)sql";

[[nodiscard]] std::optional<Publication> read_publication(pg::Connection& connection,
                                                          const std::string& name);
/// All but the system's.
[[nodiscard]] Relations read_relations(pg::Connection& connection, const std::string& publication);
/// Relations that never had a column are left out.
[[nodiscard]] std::map<Oid, Outline> read_outlines(pg::Connection& connection,
                                                   const std::vector<Oid>& relations);
/// In the order of their numbers, without their expressions.
[[nodiscard]] std::map<Oid, std::vector<Attribute>> read_attributes(pg::Connection& connection,
                                                                    const std::vector<Oid>& relations);
/// Of their numbers, names and types.
[[nodiscard]] pg::Digest shape_of(std::span<const Attribute> attributes);
/// Unlike the others, this waits for a lock on the relation.
[[nodiscard]] std::string read_expression(pg::Connection& connection, Oid relation,
                                          const Attribute& attribute);

}  // namespace tc::pgsource
