#pragma once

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
  /// Gives the table the masked schema, any problem of that, and the memory. The mask is the one before for
  /// as long as the source's schema is.
  std::shared_ptr<const Mask> mask(SourceTable& table);
  /// About the rules that have found no column.
  [[nodiscard]] Findings unused_rules() const;

 private:
  /// Why the table cannot go on, if a rule names it and none of its columns.
  [[nodiscard]] std::optional<Finding> mistyped_rule(const SourceTable& table) const;

  const ColumnRules& rules_;
  /// By the identity of a table and the id of a column: the pattern of a rule.
  std::map<std::string, std::map<std::uint32_t, std::string>> matched_;
  std::map<TableName, std::shared_ptr<const Mask>> masks_;
};

}  // namespace tc
