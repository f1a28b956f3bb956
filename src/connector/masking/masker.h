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
  /// What a table passes on to a partition that is detached from it.
  struct Bequest {
    std::set<std::string> partitions;
    /// By each name that a masked column has had: the pattern of its rule.
    std::map<std::string, std::string> patterns;
  };

  std::shared_ptr<const Mask> mask(SourceTable& table);
  /// Null unless the table was a partition of one with a masked column.
  [[nodiscard]] const Bequest* bequest_for(const SourceTable& table) const;
  /// Returns why it cannot have all of those rules, if it cannot.
  std::optional<Finding> inherit(const Bequest& bequest, const SourceTable& table);
  /// Why the table cannot go on, if a rule names it and none of its columns.
  [[nodiscard]] std::optional<Finding> mistyped_rule(const SourceTable& table) const;

  const ColumnRules& rules_;
  /// By the identity of a table and the id of a column: the pattern of a rule.
  std::map<std::string, std::map<std::uint32_t, std::string>> matched_;
  std::map<std::string, Bequest> bequests_;
  std::map<TableName, std::shared_ptr<const Mask>> masks_;
};

}  // namespace tc
