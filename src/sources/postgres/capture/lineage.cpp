#include "sources/postgres/capture/lineage.h"

#include <xxhash.h>

#include <format>
#include <nlohmann/json.hpp>
#include <set>

#include "sources/postgres/capture/column_history.h"
#include "sources/postgres/decode/lsn.h"

namespace tc::pgsource {

// These are part of the state format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ColumnHistory::Slot, number, type, modifier, expression, had_default,
                                   added, dropped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ColumnHistory, slots, count, settled)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Level, relation, attachment, condition, is_default)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Arrival, at, snapshot, until)

namespace {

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
  /// A lineage may lack these two.
  Path path;
  Arrival arrival;

  bool operator==(const LeafMarks&) const = default;
};

struct TypeMarks {
  std::string structure;
  /// The type's stamps.
  std::set<std::string> labels;

  bool operator==(const TypeMarks&) const = default;
};

struct Marks {
  Oid oid = 0;
  std::map<Oid, TypeMarks> types;
  std::map<Oid, LeafMarks> leaves;
  std::vector<ColumnHistory> histories;
  /// As in a ChosenTable and a SourceTable. A lineage may lack these three.
  std::map<std::uint32_t, std::string> stamps;
  std::vector<std::uint32_t> identity_stamp;
  std::set<std::uint32_t> doubted;

  bool operator==(const Marks&) const = default;

  /// Returns its place.
  std::size_t add(const ColumnHistory& history) {
    const auto at = static_cast<std::size_t>(std::ranges::find(histories, history) - histories.begin());
    if (at == histories.size()) histories.push_back(history);
    return at;
  }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LeafMarks, membership, key, file, columns, formulas, history,
                                                path, arrival)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TypeMarks, structure, labels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Marks, oid, types, leaves, histories, stamps, identity_stamp,
                                                doubted)

std::string digest(const std::string& text) {
  return text.empty() ? text : std::format("{:x}", XXH3_64bits(text.data(), text.size()));
}

/// With no past.
Marks marks_of(const ChosenTable& table) {
  Marks marks{.oid = table.oid, .stamps = table.stamps, .identity_stamp = table.identity_stamp};
  for (const UserType& type : table.schema.user_types)
    marks.types[type.id] = {.structure = digest(type.structure), .labels = {std::from_range, type.stamps}};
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
        .history = marks.add(ColumnHistory::of(leaf.relation)),
        .path = leaf.path};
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

/// Rows may have been written before an edit that neither reading shows as one: the type was not the table's
/// then, or the label that was renamed was new.
bool has_unseen_edit(const Marks& earlier, const Marks& now, const ChosenTable& table, Xid first, Xid end) {
  return std::ranges::any_of(table.type_edits, [&](const auto& type) {
    const auto& [id, edits] = type;
    return (!earlier.types.contains(id) || earlier.types.at(id) != now.types.at(id)) &&
           std::ranges::any_of(edits, [&](Xid edit) { return is_within(edit, first, end); });
  });
}

/// Attaching a table as a partition stamps every column.
bool may_have_been_attached(const Marks& earlier, const Marks& now) {
  return !earlier.stamps.empty() && std::ranges::none_of(earlier.stamps, [&](const auto& was) {
    return now.stamps.contains(was.first) && now.stamps.at(was.first) == was.second;
  });
}

/// Takes the leaves that have joined the table out of `now`, and finds those that have left it. Returns why
/// their rows cannot be told from the others, if they cannot.
std::string part_with_leaves(const Marks& earlier, Marks& now, Continuation& result) {
  Paths paths;
  bool has_divided_default = false;
  for (const auto& [oid, was] : earlier.leaves) {
    paths[oid] = was.path;
    const auto is = now.leaves.find(oid);
    if (is == now.leaves.end() || is->second.membership != was.membership) {
      result.departed_leaves.insert(oid);
    } else if (!was.path.empty()) {
      has_divided_default |= std::ranges::any_of(was.path.begin(), was.path.end() - 1, &Level::is_default);
    }
  }
  std::erase_if(now.leaves, [&](const auto& leaf) {
    return !earlier.leaves.contains(leaf.first) || result.departed_leaves.contains(leaf.first);
  });
  if (result.departed_leaves.empty()) return {};
  if (result.departed_leaves.contains(now.oid))
    return "it left the publication, or the table that it is part of";
  // The log announces the first row that a default partition takes in the freed range, but not one that goes
  // to a partition of that.
  const std::optional<Bounds> bounds = bounds_of(paths, result.departed_leaves);
  if (!bounds || has_divided_default) return "a partition left it whose bounds the target cannot test";
  result.departed = bounds->text();
  return {};
}

/// Gives `now` the past of `earlier`, or returns why it has none.
std::string inherit(pg::Connection& connection, const Marks& earlier, std::uint64_t horizon,
                    const Catalog& catalog, const ChosenTable& table, Marks& now) {
  if (has_altered_type(earlier, now) ||
      has_unseen_edit(earlier, now, table, static_cast<Xid>(horizon), catalog.visibility.next_xid()))
    return "a type that it uses was altered";
  if (catalog.publication && catalog.publication->via_root && may_have_been_attached(earlier, now))
    return "it may have been a partition, whose changes the publication gives as those of its root";
  if (!now.identity_stamp.empty() &&
      std::ranges::equal(earlier.identity_stamp, now.identity_stamp, std::not_equal_to()))
    return "the index of its replica identity was made anew";
  now.histories.clear();
  for (const Leaf& leaf : table.leaves) {
    if (!now.leaves.contains(leaf.relation.oid)) continue;
    const LeafMarks& was = earlier.leaves.at(leaf.relation.oid);
    LeafMarks& is = now.leaves.at(leaf.relation.oid);
    is.arrival = was.arrival;
    // The log is applied by key, which goes wrong if two rows had the same one meanwhile.
    if (was.key != is.key) return "its primary key was made anew";

    ColumnHistory history = earlier.histories.at(was.history);
    const bool has_grown = history.count != leaf.relation.attribute_count;
    if (was.columns != is.columns) {
      if (std::string why = history.advance(leaf.relation, catalog.read_at); !why.empty()) return why;
    }
    // A relation that the publication does not list by name can have been unlogged for a while.
    const bool suspect = was.columns != is.columns || leaf.relation.listing == 0;
    if (was.file != is.file && suspect && (has_grown || !has_row_from_before(connection, leaf, horizon)))
      return "it may have been rewritten with nothing in the log";
    is.history = now.add(history);
  }
  return {};
}

/// After a discontinuity. A rewrite changes only the columns that were altered.
std::set<std::uint32_t> doubted_columns(const Marks& earlier, const Marks& now, const ChosenTable& table) {
  const bool was_unlogged = std::ranges::any_of(table.leaves, [&](const Leaf& leaf) {
    const auto was = earlier.leaves.find(leaf.relation.oid);
    return was != earlier.leaves.end() &&
           (was->second.membership != leaf.membership ||
            (was->second.file != leaf.relation.file && leaf.relation.listing == 0));
  });
  const bool doubts_all = earlier.oid != now.oid || has_altered_type(earlier, now) || was_unlogged;
  std::set<std::uint32_t> doubted = earlier.doubted;
  for (const auto& [id, stamp] : now.stamps) {
    if (doubts_all || !earlier.stamps.contains(id) || earlier.stamps.at(id) != stamp) doubted.insert(id);
  }
  return doubted;
}

/// For the columns that were added since the earlier reading, if all leaves agree.
void tell_older_values(const Marks& earlier, ChosenTable& table) {
  std::map<std::size_t, std::ptrdiff_t> agreeing;
  auto held = table.leaves | std::views::filter(std::not_fn(&Leaf::is_new));
  const std::ptrdiff_t leaves = std::ranges::distance(held);
  for (const Leaf& leaf : held) {
    const std::uint32_t count = earlier.histories.at(earlier.leaves.at(leaf.relation.oid).history).count;
    for (const Layout::Field& field : leaf.fields) {
      if (field.number <= count || field.dropped != 0 || !field.knows_older_rows) continue;
      Column& column = table.schema.columns[field.column];
      if (&leaf == &held.front()) column.older_value = field.older_value;
      column.knows_older_rows = column.older_value == field.older_value && ++agreeing[field.column] == leaves;
    }
  }
}

std::string edited(const std::string& lineage, const std::function<void(Marks&)>& edit) {
  auto json = nlohmann::json::parse(lineage);
  const Marks before = json.at("marks");
  Marks marks = before;
  edit(marks);
  if (marks == before) return lineage;
  json["marks"] = marks;
  return json.dump();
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
  Continuation result;
  std::string why = was.oid != now.oid ? "another table took its name" : part_with_leaves(was, now, result);
  if (why.empty()) why = inherit(connection, was, horizon, catalog, table, now);
  if (!why.empty()) {
    now = marks_of(table);
    now.doubted = doubted_columns(was, now, table);
    return {.lineage = text_of(now),
            .discontinuity = std::move(why),
            .departed_leaves = std::move(result.departed_leaves),
            .doubted = now.doubted};
  }
  result.doubted = now.doubted = was.doubted;

  for (Leaf& leaf : table.leaves) {
    const auto marks = now.leaves.find(leaf.relation.oid);
    leaf.is_new = marks == now.leaves.end();
    if (leaf.is_new) continue;
    leaf.arrival = marks->second.arrival;
    now.histories.at(marks->second.history).describe(leaf);
  }
  tell_older_values(was, table);
  const bool is_same = now == was && catalog.visibility.horizon() - horizon < kOldestHorizon;
  result.lineage = is_same ? earlier : text_of(now);
  return result;
}

std::string with_arrivals(const std::string& lineage, const ChosenTable& table) {
  return edited(lineage, [&](Marks& marks) {
    Marks fresh = marks_of(table);
    for (const Leaf& leaf : table.leaves) {
      if (leaf.is_new || marks.leaves.contains(leaf.relation.oid)) continue;
      LeafMarks& added = marks.leaves[leaf.relation.oid] = std::move(fresh.leaves.at(leaf.relation.oid));
      added.history = marks.add(fresh.histories.at(added.history));
      added.arrival = leaf.arrival;
    }
  });
}

std::string stored_lineage(const TableRecord& record, Lsn checkpoint) try {
  if (record.lineage.empty()) return {};
  const Lsn applied = std::max(checkpoint, lsn_of(record.copied_at));
  return edited(record.lineage, [&](Marks& marks) {
    if (record.state == TableState::streaming) marks.doubted.clear();
    std::erase_if(marks.leaves, [&](const auto& leaf) { return leaf.second.arrival.at > applied; });
    for (LeafMarks& leaf : marks.leaves | std::views::values) {
      if (leaf.arrival.until <= checkpoint) leaf.arrival = {};
    }
  });
} catch (const nlohmann::json::exception&) {
  throw Gap(std::format("The stored state of {} is damaged.", record.name.text()));
}

}  // namespace tc::pgsource
