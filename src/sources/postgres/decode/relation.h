#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/change.h"
#include "model/row.h"
#include "model/schema.h"
#include "sources/postgres/decode/charset.h"
#include "sources/postgres/decode/labels.h"
#include "sources/postgres/decode/lsn.h"
#include "sources/postgres/decode/partition.h"
#include "sources/postgres/decode/visibility.h"
#include "sources/postgres/decode/wire.h"

namespace tc::pgsource {

/// How to get a generated column that the log does not carry.
struct Formula {
  /// These two are indexes into the schema's columns.
  std::size_t column = 0;
  std::vector<std::size_t> inputs;
  /// Takes an array for each input, and gives a row for each place in them.
  std::string query;

  bool operator==(const Formula&) const = default;
};

/// In the order of their columns. Partitions share those that they have in common.
using Formulas = std::vector<std::shared_ptr<const Formula>>;

/// What the log must carry for an ordinary table or a leaf partition, going by the catalog.
struct Layout {
  struct Field {
    std::uint32_t number = 0;
    Oid type = 0;
    std::int32_t modifier = 0;
    /// In the schema. A partition may order its columns otherwise than its root.
    std::size_t column = 0;
    /// The binary form starts with a version byte.
    bool is_versioned = false;
    /// Part of the replica identity.
    bool identifies = false;
    /// As for Source::conceal.
    bool is_masked = false;
    /// Commits before the first may lack it. With the second it has no column, and commits before may have
    /// it.
    Lsn added = 0;
    Lsn dropped = 0;
    /// As in a Column, for rows that lack it.
    bool knows_older_rows = true;
    std::optional<std::string> older_value;
  };

  SchemaPtr schema;
  std::vector<Field> fields;
  /// Once it is aligned with a message: those that were added since.
  std::vector<Field> absent;
  /// And the logged names of those that have no column. Their `column` goes on from the schema's last.
  std::vector<std::string> former;
  /// For the schema's other columns.
  Formulas formulas;
  /// Once it is aligned, only those that the message has.
  std::vector<EnumColumn> enums;
  /// Of all leaves of the table.
  std::shared_ptr<const Paths> paths;
  /// The rows of a leaf that was loaded alone already show what these transactions commit before
  /// `loaded_until`.
  Visibility loaded;
  Lsn loaded_until = 0;
  /// Commits from here on have the names and types of the schema.
  Lsn settled = 0;
};

using Layouts = std::unordered_map<Oid, Layout>;

/// Turns pgoutput's tuples into rows. The columns of formulas are left null.
class TupleDecoder {
 public:
  /// `charset` must outlive the decoder.
  TupleDecoder(const Charset& charset, bool keeps_former) : charset_(charset), keeps_former_(keeps_former) {}

  /// Each reads one tuple. The row is valid until the same function is called again.
  /// With `hides_nulls`, the nulls that stand for what an old key leaves out become unchanged cells.
  Row old_row(WireReader& wire, const Layout& layout, bool hides_nulls = false);
  /// With `after_old`, what the old row just read has stands in for unchanged cells.
  Row new_row(WireReader& wire, const Layout& layout, bool after_old);
  /// Whether the rows just read for `change` have each value that must not be an unchanged one.
  [[nodiscard]] bool is_enough(const Change& change, const Schema& schema) const;
  /// Whether it has met a former column's value in binary, which it cannot give as text.
  [[nodiscard]] bool needs_text() const { return needs_text_; }
  /// Frees what a very large row took.
  void trim();

 private:
  struct Value {
    char tag = 0;
    bool is_versioned = false;
    std::string_view bytes;
  };

  static void read(WireReader& wire, const Layout& layout, std::vector<Value>& values);
  Row pack(const std::vector<Value>& values, const Layout& layout, std::string& row);
  void pack_former(std::span<const Value> values, const Layout& layout, std::string& row);

  const Charset& charset_;
  bool keeps_former_;
  bool needs_text_ = false;
  std::vector<Value> old_values_;
  std::vector<Value> new_values_;
  std::string old_row_;
  std::string new_row_;
};

}  // namespace tc::pgsource
