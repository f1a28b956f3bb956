#include "targets/postgres/statements.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <format>
#include <numeric>

// In these statements t is the table, o is the table as it was before, and s is the set of rows.

namespace tc::pgtarget {
namespace {

/// Types of Kind::text whose cast to text is immutable, as an index needs.
constexpr auto kHashableText =
    std::to_array<std::string_view>({"text", "character varying", "bpchar", "json", "jsonb"});
/// A pass through the index packs each row of the set into a hash table. Past this, that costs more than it
/// saves.
constexpr std::size_t kMostColumnsToHash = 64;

template <class Format>
std::string list(const std::vector<std::size_t>& columns, Format format, std::string_view separator = ", ") {
  return absl::StrJoin(columns, separator,
                       [&](std::string* to, std::size_t column) { *to += format(column); });
}

/// An equality that only an index lookup can serve. Given a plain one, the planner may walk the whole index
/// of a table that it takes to be small.
std::string lookup(const std::string& indexed, std::string_view equality, const std::string& value) {
  return std::format("{} {} ANY (ARRAY[{}])", indexed, equality, value);
}

}  // namespace

Statements::Statements(const Schema& schema, const TargetTable& table) : schema_(schema), table_(table) {
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    all_.push_back(column);
    if (table.columns[column].is_generated) continue;
    insertable_.push_back(column);
    if (!schema.is_key(column)) updatable_.push_back(column);
    if (schema.columns[column].kind != Kind::text ||
        std::ranges::contains(kHashableText, table.columns[column].base_type)) {
      hashable_.push_back(column);
    }
  }
}

Statement Statements::insert(std::span<const Row> rows) const {
  Statement statement{.rows = std::ssize(rows)};
  statement.sql = insert_sql(whole_rows(rows, statement));
  return statement;
}

Statement Statements::update(std::span<const Row> rows) const {
  Statement statement{.rows = std::ssize(rows), .join = key_join()};
  const RowSet set = whole_rows(rows, statement);
  std::string assignments = list(updatable_, [&](std::size_t column) {
    return std::format("{} = {}", table_.columns[column].name, value(set, column, 't'));
  });
  if (table_.has_rescued) assignments += std::format(", {} = {}", kRescuedColumn, rescued_value(set, 't'));
  statement.sql = std::format("UPDATE {} t SET {} FROM {} s WHERE {}", table_.only(), assignments, set.sql(),
                              key_match('t', set, 'c'));
  return statement;
}

Statement Statements::remove(std::span<const Row> keys) const {
  Statement statement{.rows = to_delete(std::ssize(keys)), .join = key_join()};
  statement.sql = delete_sql(keys, statement);
  return statement;
}

Statement Statements::replace(std::span<const Row> keys, std::span<const Row> rows,
                              std::span<const Row> origins) const {
  Statement statement{.rows = std::ssize(rows), .join = key_join()};
  const std::string removal = delete_sql(keys, statement);
  RowSet set = whole_rows(rows, statement);
  std::string join;
  if (set.has_unchanged()) {
    set.add('k', origins, schema_.key);
    join = std::format("{}JOIN {} o ON {}", schema_.may_lack_rows ? "" : "LEFT ", table_.only(),
                       key_match('o', set, 'k'));
  }
  // Counting makes every delete come before the first insert, and the statement's snapshot still shows the
  // deleted rows. An origin that is missing fails this count or that of the update that follows.
  // Where deletes may miss, it fails the join.
  statement.parameters.push_back({.bytes = std::to_string(keys.size())});
  statement.sql =
      std::format("WITH gone AS ({} RETURNING 1) {} {} WHERE (SELECT count(*) FROM gone) {} ${}", removal,
                  insert_sql(set), join, schema_.may_lack_rows ? "<=" : "=", statement.parameters.size());
  return statement;
}

Statement Statements::remove_equal(std::span<const Row> rows, std::span<const std::int64_t> counts) const {
  Statement statement{.rows = to_delete(std::reduce(counts.begin(), counts.end())),
                      .join = table_.has_row_index ? Join::index_scan : Join::table_scan};
  RowSet set = whole_rows(rows, statement);
  set.add_numbers("wanted", counts);
  set.add_numbers("line",
                  std::views::iota(std::int64_t{0}, std::ssize(rows)) | std::ranges::to<std::vector>());

  std::vector<std::string> held;
  std::vector<std::string> given;
  for (const std::size_t column : all_) {
    held.push_back("o." + table_.columns[column].name);
    given.push_back(std::format("s.c{}::{}", column, table_.columns[column].declared_type));
  }
  // Rows are compared as text, since json and point have no equality, and 1.0 equals 1.00.
  const auto image = [&](const std::vector<std::string>& values, const std::string& rescued) {
    return std::format("ROW({}{})::text",
                       list(insertable_, [&](std::size_t column) { return values[column]; }),
                       table_.has_rescued ? ", " + rescued : "");
  };
  std::string match = std::format("{} = {}", image(held, std::format("o.{}", kRescuedColumn)),
                                  image(given, "s.rescued::jsonb"));
  if (table_.has_row_index)
    match += std::format(" AND {} = ANY (ARRAY(SELECT {} FROM s))", row_hash(held), row_hash(given));
  statement.sql = std::format(
      "WITH s AS MATERIALIZED {1}, m AS MATERIALIZED (SELECT part, place FROM (SELECT o.tableoid AS part, "
      "o.ctid AS place, s.wanted, "
      "row_number() OVER (PARTITION BY s.line) AS rank FROM s JOIN {0} o ON {2}) e WHERE rank <= wanted) "
      "DELETE FROM {0} t WHERE t.ctid = ANY (ARRAY(SELECT place FROM m)) AND (t.tableoid, t.ctid) IN (SELECT "
      "* FROM m)",
      table_.only(), set.sql(), match);
  return statement;
}

std::string Statements::erase(const Bounds& bounds) const {
  std::string tests = "false";
  for (const auto& conditions : bounds.alternatives) {
    tests += " OR true";
    for (const Bounds::Condition& condition : conditions) tests += " AND " + test(condition);
  }
  return std::format("DELETE FROM {} WHERE {}", table_.only(), tests);
}

std::string Statements::test(const Bounds::Condition& condition) const {
  std::vector<std::size_t> columns;
  columns.reserve(condition.columns.size());
  for (const std::uint32_t id : condition.columns)
    columns.push_back(static_cast<std::size_t>(find_column(schema_.columns, id) - schema_.columns.data()));
  // Text compares by its bytes in UTF-8, whatever the target's encoding and collation.
  const auto typed = [&](std::size_t column, const std::string& value) {
    const Kind kind = schema_.columns[column].kind;
    return kind == Kind::text ? std::format("convert_to({}::text, 'UTF8')", value)
                              : std::format("{}::{}", value, pg::type_of(kind).name);
  };
  const auto held = [&](std::size_t column) { return typed(column, table_.columns[column].name); };

  if (!condition.values.empty()) {
    std::string values = "NULL";
    for (const auto& value : condition.values)
      values += value ? ", " + typed(columns.front(), pg::literal(*value)) : "";
    const bool takes_null = !std::ranges::all_of(condition.values, &std::optional<std::string>::has_value);
    return std::format("({0} IN ({1}) OR {0} IS NULL AND {2})", held(columns.front()), values, takes_null);
  }
  std::string sql = list(columns, [&](std::size_t column) { return held(column) + " IS NOT NULL"; }, " AND ");
  for (const auto& [limit, sign] : {std::pair(&condition.lower, '>'), std::pair(&condition.upper, '<')}) {
    if (limit->values.empty()) continue;
    std::vector<std::string> left;
    std::vector<std::string> right;
    for (const auto& [column, value] : std::views::zip(columns, limit->values)) {
      left.push_back(held(column));
      right.push_back(typed(column, pg::literal(value)));
    }
    sql += std::format(" AND ({}) {}{} ({})", absl::StrJoin(left, ", "), sign, limit->is_inclusive ? "=" : "",
                       absl::StrJoin(right, ", "));
  }
  return sql;
}

std::string Statements::create_row_index() const {
  if (hashable_.empty()) return {};
  const auto names =
      table_.columns | std::views::transform(&TargetColumn::name) | std::ranges::to<std::vector>();
  return std::format("CREATE INDEX {}{} ON {} ({})", kRowIndexPrefix, table_.oid, table_.name,
                     row_hash(names));
}

std::string Statements::copy(bool freeze, bool rescues) const {
  return std::format("COPY {} ({}{}) FROM STDIN (FORMAT binary{})", table_.name,
                     list(all_, [&](std::size_t column) { return table_.columns[column].name; }),
                     rescues ? std::format(", {}", kRescuedColumn) : "", freeze ? ", FREEZE" : "");
}

std::optional<std::int64_t> Statements::to_delete(std::int64_t rows) const {
  return schema_.may_lack_rows ? std::nullopt : std::optional(rows);
}

RowSet Statements::whole_rows(std::span<const Row> rows, Statement& statement) const {
  RowSet set(schema_, statement.parameters);
  set.add('c', rows, all_);
  if (table_.has_rescued) set.add_rescued(rows);
  return set;
}

std::string Statements::delete_sql(std::span<const Row> keys, Statement& statement) const {
  RowSet set(schema_, statement.parameters);
  set.add('k', keys, schema_.key);
  return std::format("DELETE FROM {} t USING {} s WHERE {}", table_.only(), set.sql(),
                     key_match('t', set, 'k'));
}

std::string Statements::insert_sql(const RowSet& set) const {
  std::string names = list(insertable_, [&](std::size_t column) { return table_.columns[column].name; });
  std::string values = list(insertable_, [&](std::size_t column) { return value(set, column, 'o'); });
  if (table_.has_rescued) {
    names += std::format(", {}", kRescuedColumn);
    values += ", " + rescued_value(set, 'o');
  }
  return std::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {} s", table_.name, names,
                     values, set.sql());
}

Join Statements::key_join() const {
  if (!table_.has_key_index) return Join::table_scan;
  if (schema_.columns.size() > kMostColumnsToHash) return Join::lookups;
  return schema_.key.size() == 1 && std::ranges::contains(hashable_, schema_.key.front()) ? Join::index_scan
                                                                                          : Join::lookups;
}

std::string Statements::key_match(char alias, const RowSet& set, char prefix) const {
  const auto match = [&](std::size_t index) {
    const TargetColumn& column = table_.columns[index];
    const std::string output = std::format("{}{}", prefix, index);
    const std::string held = std::format("{}.{}::{}", alias, column.name, column.base_type);
    const std::string given = std::format("s.{}::{}", output, column.base_type);
    // There are no arrays of arrays.
    if (key_join() == Join::lookups && !column.base_type.ends_with(']'))
      return lookup(held, column.equality, given);
    std::string equal = std::format("{} {} {}", held, column.equality, given);
    if (key_join() != Join::index_scan) return equal;
    return std::format("{} AND {} = ANY ({}::{}[])", equal, held, set.array(output), column.base_type);
  };
  return list(schema_.key, match, " AND ");
}

std::string Statements::value(const RowSet& set, std::size_t column, char old_alias) const {
  const TargetColumn& target = table_.columns[column];
  std::string given = std::format("s.c{}::{}", column, target.type);
  if (!set.has_unchanged(column)) return given;
  return std::format("CASE WHEN get_bit(s.unchanged, {}) = 1 THEN {}.{} ELSE {} END", column, old_alias,
                     target.name, given);
}

std::string Statements::rescued_value(const RowSet& set, char old_alias) const {
  if (!set.has_unchanged()) return "s.rescued::jsonb";
  const std::string names =
      list(all_, [&](std::size_t column) { return pg::literal(schema_.columns[column].name); });
  return std::format(
      "nullif(coalesce(s.rescued::jsonb, '{{}}') || coalesce((SELECT jsonb_object_agg(e.key, e.value) FROM "
      "jsonb_each({}.{}::jsonb) e WHERE get_bit(s.unchanged, array_position(ARRAY[{}], e.key) - 1) = 1), "
      "'{{}}'), '{{}}')",
      old_alias, kRescuedColumn, names);
}

std::string Statements::row_hash(const std::vector<std::string>& values) const {
  const auto columns =
      hashable_ | std::views::take(table_.row_index_columns) | std::ranges::to<std::vector>();
  return std::format("hash_record_extended(ROW({}), 0)", list(columns, [&](std::size_t column) {
                       return values[column] +
                              (schema_.columns[column].kind == Kind::text ? "::text COLLATE \"C\"" : "");
                     }));
}

}  // namespace tc::pgtarget
