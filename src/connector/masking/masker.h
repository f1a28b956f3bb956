#pragma once

#include <atomic>

#include "connector/masking/mask.h"
#include "connector/masking/memory.h"
#include "connector/source.h"

namespace tc {

/// Gives each table its mask. A rule stays with the column that it once matched, whatever that or its table
/// is renamed to, so that DDL cannot uncover a hidden column.
class Masker {
 public:
  /// `rules` must outlive the masker.
  explicit Masker(const ColumnRules& rules) : rules_(rules) {}

  /// Takes the memory out of the record's lineage.
  void recall(TableRecord& record, Position checkpoint);
  /// Whether there is neither a rule nor a memory of one.
  [[nodiscard]] bool is_idle() const { return rules_.rules.empty() && recalled_.empty(); }
  /// Whether a value may have to be hidden, by what has been recalled or by a rule.
  [[nodiscard]] bool may_hide() const;
  /// Whether a rule that was recalled is gone.
  [[nodiscard]] bool has_lost_rule() const;
  /// Where its column is gone too, that stays hidden in the log up to `end`.
  void hide_dropped_until(Position end) { log_end_ = end; }
  /// The log has been given up to here.
  void pass(Position position) {
    if (position >= log_end_) *has_passed_end_ = true;
  }
  /// Gives each table the masked schema, any problem of that, and the memory. Its mask is the one before for
  /// as long as the source's schema is. So if that would now have to change, or its problem does, this ends
  /// the connected run.
  std::vector<std::shared_ptr<const Mask>> mask_all(std::span<SourceTable> tables);
  /// Goes on from what has been recalled, with a memory of its own.
  [[nodiscard]] IsMasked is_masked() const;
  /// About the rules that have found no column.
  [[nodiscard]] Findings unused_rules() const;
  /// Before the first masks: what `unused_rules` will say of new rules, unless the source has their tables.
  [[nodiscard]] Findings stray_rules(std::span<const TableRecord> stored) const;

 private:
  using Patterns = MaskMemory::Patterns;
  using Bequest = MaskMemory::Bequest;

  /// Takes over what was recalled, before the first masks.
  void remember(std::span<const SourceTable> tables);
  /// Gives the table's columns the rules that go by their names. Returns one that should have found a column
  /// and has not, or else nothing.
  std::string match(const Patterns& patterns, const SourceTable& table);
  /// Makes suspects of the columns with those names.
  void suspect(const Patterns& patterns, const SourceTable& table);
  /// Does both, for another table's suspects and its rules that omit or hash.
  std::string take_over(const std::string& identity, const SourceTable& table);
  /// For a table whose columns have got new ids.
  void carry_over(const MaskMemory& former, const SourceTable& table);
  /// Takes the rules of the tables that it was a partition of. Returns why it cannot, if it cannot.
  std::optional<Finding> inherit(const SourceTable& table, std::span<const Bequest* const> bequests);
  /// Likewise, those that its partitions had as tables of their own.
  std::optional<Finding> adopt(const SourceTable& table);
  std::shared_ptr<const Mask> mask(SourceTable& table, bool has_new_rule, std::optional<Finding> problem);
  [[nodiscard]] std::shared_ptr<const Mask> make_mask(const SourceTable& table);
  /// Brings the names in the table's memory up to date, and puts that behind its lineage.
  void memorize(SourceTable& table);
  /// Why the table cannot go on, if it has a suspect without a rule.
  [[nodiscard]] std::optional<Finding> suspicion(const SourceTable& table) const;
  /// Why the table cannot go on, if a rule names it and none of its columns.
  [[nodiscard]] std::optional<Finding> mistyped_rule(const SourceTable& table) const;

  const ColumnRules& rules_;
  std::vector<StoredMaskMemory> recalled_;
  /// By the identity of a table.
  std::map<std::string, MaskMemory> memories_;
  std::map<TableName, std::shared_ptr<const Mask>> masks_;
  /// The tables in which these found a problem.
  std::set<TableName> troubled_;
  Position log_end_;
  std::shared_ptr<std::atomic<bool>> has_passed_end_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace tc
