#include "sources/postgres/capture/lineage.h"

#include <xxhash.h>

#include <format>
#include <nlohmann/json.hpp>
#include <set>

#include "sources/postgres/capture/column_history.h"

namespace tc::pgsource {

// These are part of the state format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ColumnHistory::Slot, number, type, modifier, expression, had_default,
                                   added, dropped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ColumnHistory, slots, count, settled)

namespace {

/// A stored horizon is renewed at this age, long before its 32 bits could be taken for a later one.
constexpr std::uint64_t kOldestHorizon = 100'000'000;

struct LeafMarks {
  std::string membership;
  Oid key = 0;
  Oid file = 0;
  /// Changes with each ALTER of a column.
  std::string columns;
  /// A new name in a formula changes no row, but the log must be read with it from then on.
  std::string formulas;
  /// In Marks::histories, which partitions share.
  std::size_t history = 0;

  bool operator==(const LeafMarks&) const = default;
};

struct TypeMarks {
  std::string structure;
  std::set<std::string> labels;

  bool operator==(const TypeMarks&) const = default;
};

struct Marks {
  Oid oid = 0;
  std::map<Oid, TypeMarks> types;
  std::map<Oid, LeafMarks> leaves;
  std::vector<ColumnHistory> histories;

  bool operator==(const Marks&) const = default;

  /// Returns its place.
  std::size_t add(const ColumnHistory& history) {
    const auto at = static_cast<std::size_t>(std::ranges::find(histories, history) - histories.begin());
    if (at == histories.size()) histories.push_back(history);
    return at;
  }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LeafMarks, membership, key, file, columns, formulas, history)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TypeMarks, structure, labels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Marks, oid, types, leaves, histories)

std::string digest(const std::string& text) {
  return text.empty() ? text : std::format("{:x}", XXH3_64bits(text.data(), text.size()));
}

/// With no past.
Marks marks_of(const ChosenTable& table) {
  Marks marks{.oid = table.oid};
  for (const UserType& type : table.schema.user_types)
    marks.types[type.id] = {.structure = digest(type.structure),
                            .labels = {std::from_range, type.label_stamps}};
  for (const Leaf& leaf : table.leaves) {
    std::string columns = std::to_string(leaf.relation.attribute_count);
    for (const Attribute& attribute : leaf.relation.attributes)
      columns += std::format(" {}.{}.{}", attribute.number, attribute.stamp, attribute.expression_id);
    std::string formulas;
    for (const auto& formula : leaf.formulas) formulas += formula->query;
    marks.leaves[leaf.relation.oid] = {
        .membership = leaf.membership,
        .key = table.schema.key.empty() ? 0 : leaf.relation.primary_key_constraint,
        .file = leaf.relation.file,
        .columns = digest(columns),
        .formulas = digest(formulas),
        .history = marks.add(ColumnHistory::of(leaf.relation))};
  }
  return marks;
}

/// A rewriting ALTER stamps every row anew, and VACUUM FULL and CLUSTER do not. So one row from before the
/// earlier reading proves that there was no such ALTER.
bool has_row_from_before(pg::Connection& connection, const Leaf& leaf, std::uint64_t horizon) try {
  return !connection
              .query(
                  std::format(
                      "SELECT FROM (SELECT xmin FROM ONLY {} LIMIT 10000) s WHERE age(xmin) > age($1::xid) "
                      "LIMIT 1",
                      pg::identifier(leaf.relation.name)),
                  {std::to_string(static_cast<Xid>(horizon))})
              .empty();
} catch (const pg::ServerError& error) {
  // A copy is the safe answer, and the other tables need not wait for it.
  if (error.sqlstate() != pg::sqlstate::kLockNotAvailable) throw;
  return false;
}

bool has_altered_type(const Marks& earlier, const Marks& now) {
  return std::ranges::any_of(now.types, [&](const auto& type) {
    const auto was = earlier.types.find(type.first);
    return was != earlier.types.end() && (was->second.structure != type.second.structure ||
                                          !std::ranges::includes(type.second.labels, was->second.labels));
  });
}

/// Gives `now` the past of `earlier`, or returns why it has none.
std::string inherit(pg::Connection& connection, const Marks& earlier, std::uint64_t horizon, Lsn reading,
                    const ChosenTable& table, Marks& now) {
  if (earlier.oid != now.oid) return "another table took its name";
  if (has_altered_type(earlier, now)) return "a type that it uses was altered";
  if (!std::ranges::equal(earlier.leaves | std::views::keys, now.leaves | std::views::keys))
    return "its partitions changed";
  now.histories.clear();
  for (const Leaf& leaf : table.leaves) {
    const LeafMarks& was = earlier.leaves.at(leaf.relation.oid);
    LeafMarks& is = now.leaves.at(leaf.relation.oid);
    if (was.membership != is.membership) return "it or a partition left the publication or the table";
    // The log is applied by key, which goes wrong if two rows had the same one meanwhile.
    if (was.key != is.key) return "its primary key was made anew";

    ColumnHistory history = earlier.histories.at(was.history);
    const bool has_grown = history.count != leaf.relation.attribute_count;
    if (was.columns != is.columns) {
      if (std::string why = history.advance(leaf.relation, reading); !why.empty()) return why;
    }
    // A relation that the publication does not list by name can have been unlogged for a while.
    const bool suspect = was.columns != is.columns || leaf.relation.listing == 0;
    if (was.file != is.file && suspect && (has_grown || !has_row_from_before(connection, leaf, horizon)))
      return "it may have been rewritten with nothing in the log";
    is.history = now.add(history);
  }
  return {};
}

/// For the columns that were added since the earlier reading, if all leaves agree.
void tell_older_values(const Marks& earlier, ChosenTable& table) {
  std::map<std::size_t, std::size_t> agreeing;
  for (const Leaf& leaf : table.leaves) {
    const std::uint32_t count = earlier.histories.at(earlier.leaves.at(leaf.relation.oid).history).count;
    for (const Layout::Field& field : leaf.fields) {
      if (field.number <= count || field.dropped != 0 || !field.knows_older_rows) continue;
      Column& column = table.schema.columns[field.column];
      if (&leaf == &table.leaves.front()) column.older_value = field.older_value;
      column.knows_older_rows =
          column.older_value == field.older_value && ++agreeing[field.column] == table.leaves.size();
    }
  }
}

}  // namespace

Continuation continue_lineage(pg::Connection& connection, const std::string& earlier, const Catalog& catalog,
                              ChosenTable& table) {
  const auto text_of = [&](const Marks& marks) {
    return nlohmann::json{{"marks", marks}, {"horizon", catalog.visibility.horizon()}}.dump();
  };
  Marks now = marks_of(table);
  if (earlier.empty()) return {.lineage = text_of(now)};

  const auto stored = nlohmann::json::parse(earlier);
  const Marks was = stored.at("marks");
  const std::uint64_t horizon = stored.at("horizon");
  if (std::string why = inherit(connection, was, horizon, catalog.read_at, table, now); !why.empty())
    return {.lineage = text_of(marks_of(table)), .discontinuity = std::move(why)};

  for (Leaf& leaf : table.leaves) now.histories.at(now.leaves.at(leaf.relation.oid).history).describe(leaf);
  tell_older_values(was, table);
  const bool is_same = now == was && catalog.visibility.horizon() - horizon < kOldestHorizon;
  return {.lineage = is_same ? earlier : text_of(now)};
}

}  // namespace tc::pgsource
