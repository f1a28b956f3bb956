#include "sources/oracle/replay/ddl_outcome.h"

#include <algorithm>

namespace tc::oracle {
namespace {

/// A column's id is where its row of COL$ lies, which nothing promises to stay.
bool has_renumbered_column(const Table& before, const Table& after) {
  for (std::size_t at = 0; at < after.columns.size(); ++at) {
    const Column& column = after.schema->columns[at];
    const auto namesake = std::ranges::find(before.schema->columns, column.name, &Column::name);
    if (namesake != before.schema->columns.end() && namesake->id != column.id) return true;
  }
  return false;
}

bool alters_with(const Ddl& statement, std::initializer_list<std::string_view> words) {
  return statement.alters_table() && !statement.says("SUPPLEMENTAL") &&
         std::ranges::any_of(words, std::bind_front(&Ddl::says, &statement));
}

}  // namespace

DdlOutcome outcome_of_change(const Table& before, const Table& after, const DdlFacts& facts) {
  const auto has = [&](const auto& test) {
    return std::ranges::any_of(facts.statements, [&](const Ddl& ddl) {
      return std::ranges::contains(after.parts, ddl.object()) && std::invoke(test, ddl);
    });
  };
  if (has(&Ddl::truncates_table)) return {.truncates = true};
  if (has_renumbered_column(before, after)) return {.doubt = "its columns were made anew"};
  if (after.width < before.width) {
    const bool is_at_once =
        has([](const Ddl& ddl) { return !ddl.says("CHECKPOINT") && !ddl.says("CONTINUE"); });
    if (facts.can_copy || !is_at_once)
      return {.doubt = "its rows were written anew without a dropped column"};
    return {.rewrites = true};
  }
  if (facts.changed_rows && before.schema->definition() != after.schema->definition())
    return {.doubt = "its rows were written anew for a change to its columns"};
  const bool keeps_segments = std::ranges::all_of(before.segments, [&](const auto& segment) {
    const auto now = after.segments.find(segment.first);
    return now != after.segments.end() && (segment.second == 0 || now->second == segment.second);
  });
  if ((!keeps_segments || facts.gained_rows) && !has(&Ddl::only_moves))
    return {.doubt = "a segment of it was dropped, truncated, exchanged or filled by DDL"};
  return {};
}

DdlOutcome outcome_of_past_statement(const Ddl& statement, const PastFacts& facts) {
  if (statement.truncates_table()) return {.truncates = true};
  // The dictionary does not tell which name the key's constraint has.
  const bool may_switch_key = facts.may_mean_key && alters_with(statement, {"ENABLE", "DISABLE"}) &&
                              statement.says("CONSTRAINT") && !statement.says("ADD");
  const bool undoes_changes =
      may_switch_key || alters_with(statement, {"DROP", "EXCHANGE", "TRUNCATE", "INCLUDING", "PRIMARY"});
  const bool moves_rows =
      alters_with(statement, {"SPLIT", "MERGE", "COALESCE", "MOVE"}) ||
      (alters_with(statement, {"MODIFY"}) && statement.says("PARTITION") && statement.says("BY"));
  const bool is_in_doubt =
      facts.has_missed_changes ? undoes_changes || moves_rows : undoes_changes && facts.has_had_changes;
  if (!is_in_doubt) return {};
  return {.doubt =
              "it was altered before the dictionary was read, so its earlier changes may have been misread"};
}

DdlOutcome outcome_of_lone_statement(const Ddl& statement) {
  if (statement.truncates_table()) return {.truncates = true};
  if (!statement.drops_table() &&
      !alters_with(statement, {"ADD", "DROP", "MODIFY", "RENAME", "UNUSED", "EXCHANGE", "TRUNCATE", "SPLIT",
                               "MERGE", "COALESCE", "MOVE", "PRIMARY"}))
    return {};
  return {.doubt = "it was altered or dropped, and the redo does not tell how the dictionary changed"};
}

}  // namespace tc::oracle
