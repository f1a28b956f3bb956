#pragma once

#include <map>

#include "connector/finding.h"
#include "connector/masking/memory.h"
#include "connector/masking/rules.h"
#include "model/row.h"
#include "model/schema.h"

namespace tc {

/// Among the generated ones too. Null if it is gone.
[[nodiscard]] const Column* any_column(const Schema& schema, std::uint32_t id);

/// What the rules make of one schema and its rows. Safe on any thread.
class Mask {
 public:
  /// `chosen` has the rule of each column that has one, by its id. `rules` must outlive the mask.
  Mask(SchemaPtr source, const std::map<std::uint32_t, const ColumnRule*>& chosen, const ColumnRules& rules,
       const MaskMemory& memory);

  /// Whether a name in an old change tells if its value is to be hidden.
  [[nodiscard]] bool shows_past() const { return shows_past_; }
  [[nodiscard]] const SchemaPtr& source() const { return source_; }
  /// Has the source's number.
  [[nodiscard]] const SchemaPtr& result() const { return result_; }
  [[nodiscard]] const std::optional<Finding>& problem() const { return problem_; }

  /// Appends what the cells of a row of the source become.
  void apply(std::span<const Cell> cells, std::string& to) const;

 private:
  [[nodiscard]] Column treated(const Column& column, const ColumnRule& rule, int first_scale) const;
  void append_value(Kind kind, std::string_view value, const ColumnRule& rule, std::string& to) const;
  /// For a column without a rule.
  void check_inputs(const Column& generated, const std::map<std::uint32_t, const ColumnRule*>& chosen);
  void check(const Column& column, const ColumnRule& rule, bool is_key, const Schema& result);
  [[nodiscard]] std::string hash(std::string_view bytes) const;

  SchemaPtr source_;
  SchemaPtr result_;
  const ColumnRules& all_rules_;
  bool shows_past_;
  /// For each of the source's columns. Null if it has none.
  std::vector<const ColumnRule*> rules_;
  std::optional<Finding> problem_;
};

}  // namespace tc
