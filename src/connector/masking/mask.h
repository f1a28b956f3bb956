#pragma once

#include <map>

#include "connector/finding.h"
#include "connector/masking/rules.h"
#include "model/row.h"
#include "model/schema.h"

namespace tc {

/// What the rules make of one schema and its rows. Safe on any thread.
class Mask {
 public:
  /// `chosen` has the rule of each column that has one, by its id. It and `hash_key` point at what outlives
  /// the mask.
  Mask(SchemaPtr source, const std::map<std::uint32_t, const ColumnRule*>& chosen, std::string_view hash_key);

  [[nodiscard]] const SchemaPtr& source() const { return source_; }
  /// Has the source's number.
  [[nodiscard]] const SchemaPtr& result() const { return result_; }
  [[nodiscard]] const std::optional<Finding>& problem() const { return problem_; }

  /// Appends what the cells of a row of the source become.
  void apply(std::span<const Cell> cells, std::string& to) const;

 private:
  [[nodiscard]] Column treated(const Column& column, const ColumnRule& rule) const;
  void append_value(Kind kind, std::string_view value, const ColumnRule& rule, std::string& to) const;
  void check(const Column& column, const ColumnRule& rule, bool is_key, const Schema& result);
  [[nodiscard]] std::string hash(std::string_view bytes) const;

  SchemaPtr source_;
  SchemaPtr result_;
  std::string_view hash_key_;
  /// For each of the source's columns. Null if it has none.
  std::vector<const ColumnRule*> rules_;
  std::optional<Finding> problem_;
};

}  // namespace tc
