#pragma once

#include <set>

#include "connector/masking/mask.h"
#include "connector/source.h"

namespace tc {

/// Gives each table its mask. A rule stays with the column that it once matched, whatever that or its table
/// is renamed to, so that DDL cannot uncover a hidden column. That memory travels behind the source's
/// lineage.
class Masker {
 public:
  /// `rules` must outlive the masker.
  explicit Masker(const ColumnRules& rules) : rules_(rules) {}

  /// Takes the memory out of a stored lineage.
  void recall(std::string& lineage);
  /// Gives each table the masked schema, any problem of that, and the memory. Its mask is the one before for
  /// as long as the source's schema is.
  std::vector<std::shared_ptr<const Mask>> mask_all(std::span<SourceTable> tables);
  /// Goes on from what has been recalled, with a memory of its own.
  [[nodiscard]] IsMasked is_masked() const;
  /// About the rules that have found no column.
  [[nodiscard]] Findings unused_rules() const;

 private:
  /// By the name of a column: the pattern of its rule.
  using Patterns = std::map<std::string, std::string>;

  /// What a table passes on to a partition that is detached from it.
  struct Bequest {
    std::set<std::string> partitions;
    /// By each name that a masked column has had.
    Patterns patterns;
  };

  /// What was stored of one table.
  struct Memory {
    std::string identity;
    std::map<std::uint32_t, std::string> matched;
    Bequest bequest;
    /// An older memory lacks these three.
    std::string database;
    TableName name;
    /// By their last names.
    Patterns patterns;
  };

  /// Takes over what was recalled, before the first masks.
  void remember(std::span<const SourceTable> tables);
  /// The rule that now stands for one of an earlier start: the same, or one that covers it. Else null.
  [[nodiscard]] const ColumnRule* successor_of(const std::string& pattern) const;
  /// Whether a rule has just this pattern.
  [[nodiscard]] bool holds(const std::string& pattern) const;
  /// Those of a table's `last_patterns_` that omit or hash.
  [[nodiscard]] Patterns hiding_patterns(const std::string& identity) const;
  /// Gives the table's columns the rules that go by their names. Returns one that should have found a column
  /// and has not, or else nothing.
  std::string match(const Patterns& patterns, const SourceTable& table);
  std::shared_ptr<const Mask> mask(SourceTable& table);
  [[nodiscard]] std::shared_ptr<const Mask> make_mask(const SourceTable& table);
  [[nodiscard]] std::string memory_text(const SourceTable& table, const Schema& schema);
  /// Takes the rules of the tables that it was a partition of. Returns why it cannot, if it cannot.
  std::optional<Finding> inherit(const SourceTable& table);
  /// Likewise, those that its partitions had as tables of their own.
  std::optional<Finding> adopt(const SourceTable& table);
  /// Why the table cannot go on, if a rule names it and none of its columns.
  [[nodiscard]] std::optional<Finding> mistyped_rule(const SourceTable& table) const;

  const ColumnRules& rules_;
  /// By the identity of a table and the id of a column: the pattern of a rule.
  std::map<std::string, std::map<std::uint32_t, std::string>> matched_;
  std::map<std::string, Bequest> bequests_;
  std::vector<Memory> recalled_;
  /// By identity: for its children, and for a table that it may become a partition of.
  std::map<std::string, Patterns> last_patterns_;
  std::map<TableName, std::shared_ptr<const Mask>> masks_;
  /// Those of `adopt`, which last as long as the masks.
  std::map<TableName, std::optional<Finding>> problems_;
};

}  // namespace tc
