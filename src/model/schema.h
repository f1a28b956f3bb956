#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/error.h"

namespace tc {

struct TableName {
  std::string schema;
  std::string table;

  auto operator<=>(const TableName&) const = default;
  [[nodiscard]] std::string text() const { return schema + '.' + table; }
};

/// As standard SQL writes it: "SCHEMA"."TABLE"
[[nodiscard]] std::string quoted(const TableName& name);

/// A failure that concerns one table. The others can go on.
class TableError : public Error {
 public:
  TableError(TableName table, const std::string& cause, std::string fix)
      : Error(ErrorKind::needs_operator, cause, std::move(fix)), table_(std::move(table)) {}

  [[nodiscard]] const TableName& table() const { return table_; }

 private:
  TableName table_;
};

/// What a value is, whatever the source. `text` is UTF-8 in the source's canonical form, and covers every
/// type that is not listed. The others have PostgreSQL's binary encodings, which hold infinity and NaN.
enum class Kind : std::uint8_t {
  boolean,
  int16,
  int32,
  int64,
  float32,
  float64,
  decimal,
  date,
  timestamp,
  timestamptz,
  uuid,
  binary,
  text,
};

/// What a typed target needs to know beyond a column's Kind.
struct Shape {
  /// For an array, whose Kind is text: that of its elements.
  std::optional<Kind> element;
  char delimiter = ',';
  /// Of a decimal, or of an array's decimals. No precision means any.
  int precision = 0;
  int scale = 0;

  /// The narrowest that holds the same decimals, with a scale neither below zero nor above the precision.
  [[nodiscard]] Shape with_plain_scale() const;
};

/// A target's column for the exact text of values that their own columns cannot hold.
constexpr std::string_view kRescuedColumn = "_tc_rescued";

struct Column {
  /// Stays the same when the column is renamed.
  std::uint32_t id = 0;
  /// The id of the UserType of its values, or of their elements. Zero if there is none.
  std::uint32_t user_type = 0;
  std::string name;
  Kind kind = Kind::text;
  Shape shape;
  /// The type as the source declares it, in the schema's dialect.
  std::string declared_type;
  std::string collation;
  /// The expression of a generated column, in the schema's dialect.
  std::string expression;
  /// The ids of the columns that it reads.
  std::vector<std::uint32_t> inputs;
  bool is_virtual = false;
  /// A snapshot can give this column in the source's own binary form, to a target of the same dialect.
  bool has_native_form = false;
  /// What the configuration has us do to its values. Empty if nothing.
  std::string treatment;
  /// For one that is new since the table's last schema: the rows from before it all have `older_value`, as
  /// canonical text, or null.
  bool knows_older_rows = false;
  std::optional<std::string> older_value;
};

/// Null if none has that id.
[[nodiscard]] const Column* find_column(std::span<const Column> columns, std::uint32_t id);

/// A type that users or an extension defined, which a target of the same dialect needs before the table.
struct UserType {
  /// Stays the same when the type is renamed.
  std::uint32_t id = 0;
  std::string schema;
  /// Qualified and quoted.
  std::string name;
  /// What values depend on. Two types with the same structure hold the same values.
  std::string structure;
  std::string create_statement;
  /// The ids of the user types that it is made of, at any depth.
  std::vector<std::uint32_t> parts;
  bool is_range = false;
  /// Those that are not a type's own, and not in the statement, as the target may lack them. A domain's is
  /// under an empty key, and that of a composite's attribute under `<name> TYPE <type>`.
  std::map<std::string, std::string> collations;
  /// The labels of an enum, in order.
  std::vector<std::string> labels;
  /// One is lost with each change of values that `structure` may not show: a label is renamed, or a composite
  /// gains an attribute in place of one that it drops.
  std::vector<std::string> stamps;
  /// The extension that provides the type, if one does.
  std::string extension;
  /// The table whose row type this is, if any. Its copy brings the type into being.
  TableName row_of;

  [[nodiscard]] bool is_made_of(std::uint32_t type) const;
};

/// Names one Schema among those that a process has seen.
using SchemaNumber = std::uint32_t;

/// One shape of one table. Immutable once shared.
struct Schema {
  SchemaNumber number = 0;
  TableName name;
  /// The product whose SQL the declared types and expressions are written in.
  std::string dialect;
  /// The columns that rows carry, in order.
  std::vector<Column> columns;
  /// Generated columns that the log does not carry.
  std::vector<Column> computed;
  /// With those, a sample of how the source maps the case of letters by default. Empty if that is not known.
  std::string case_rules;
  /// And the name of its encoding.
  std::string encoding;
  /// Indexes into `columns`. Without a key the table is a multiset of rows.
  std::vector<std::size_t> key;
  /// Each after those that it depends on.
  std::vector<UserType> user_types;
  /// Text cells can be undecodable (see Cell).
  bool may_be_undecodable = false;
  /// Its copy has only the rows that have changed since some time. So an update that gives a whole row adds
  /// it if it is missing, and a delete may find none.
  bool may_lack_rows = false;

  [[nodiscard]] bool is_key(std::size_t column) const;
  /// Whether the column's values are of that user type, or have a part that is.
  [[nodiscard]] bool uses(const Column& column, const UserType& type) const;
  /// Whether a target stores values that it computes itself.
  [[nodiscard]] bool stores_computed() const;
  /// Text that differs whenever the columns or the key do, or an enum gains a label.
  [[nodiscard]] std::string definition() const;
  /// The columns and the key of a definition.
  [[nodiscard]] static Schema parse(TableName name, const std::string& definition);
};

using SchemaPtr = std::shared_ptr<const Schema>;

}  // namespace tc
