#include "sources/postgres/capture/catalog.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "io/log.h"
#include "sources/postgres/capture/digests.h"
#include "sources/postgres/capture/partitions.h"
#include "sources/postgres/capture/table_rules.h"

namespace tc::pgsource {
namespace {

// The server prints names and enums' labels from caches. A commit clears those after it has become visible,
// and before it gives up its locks.
constexpr std::string_view kHasStaleCaches = R"sql(EXISTS (
SELECT FROM pg_locks, CAST(transactionid::text AS int8) id, {}
WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted
  AND pg_visible_in_snapshot(full_id, pg_current_snapshot()) AND pg_xact_status(full_id) = 'committed') AS is_stale)sql";

/// Nothing that is printed in this transaction is older than its snapshot.
Catalog begin_reading(pg::Connection& connection) {
  const std::string test = std::format(kHasStaleCaches, kFullId);
  const pg::Result begun = connection.run(
      "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_current_snapshot() AS snapshot, "
      "CASE WHEN pg_is_in_recovery() THEN '0/0' ELSE pg_current_wal_insert_lsn() END AS lsn, " +
      test);
  Interval patience(5s);
  for (bool is_stale = begun.front().flag("is_stale"); is_stale;) {
    is_stale = connection.run("SELECT pg_sleep(0.005), " + test).front().flag("is_stale");
    if (!patience.due()) continue;
    log::warning("The source's catalog cannot be read while a committed transaction keeps its locks.",
                 {.fix = "Look in pg_stat_activity for a COMMIT that does not end."});
  }
  return {.visibility = Visibility(begun.front().text("snapshot")),
          .read_at = parse_lsn(begun.front().text("lsn"))};
}

/// Decides which relations are tables of the pipeline, and which leaves they have.
class Chooser {
 public:
  Chooser(const Options& options, const Relations& relations, Catalog& catalog)
      : options_(options), relations_(relations), catalog_(catalog) {}

  void choose() {
    std::vector<TableName> names;
    for (const Relation& relation : relations_ | std::views::values) {
      if (relation.parent == 0) visit(relation);
      names.push_back(relation.name);
    }
    catalog_.findings.append_range(unmatched_patterns(
        options_.tables, names, "Correct source.tables. Names are case-sensitive, and views do not count."));
  }

 private:
  void visit(const Relation& relation) {
    const TableFilter& filter = options_.tables;
    if (filter.excludes(relation.name)) return;
    if (!filter.includes(relation.name)) {
      for (const Oid partition : relation.partitions) visit(relations_.at(partition));
      return;
    }
    ChosenTable table{.oid = relation.oid, .schema = {.name = relation.name}};
    add_leaves(relation, table);
    if (filter.names(relation.name) || is_wanted_by_default(relation, table)) {
      table.descendants = descendants_of(relation);
      catalog_.tables.push_back(std::move(table));
      warn_of_children(relation);
    }
  }

  [[nodiscard]] std::vector<std::string> descendants_of(const Relation& root) const {
    std::set<std::string> found;
    for (std::vector open{&root}; !open.empty();) {
      const Relation& relation = *open.back();
      open.pop_back();
      for (const Oid oid : relation.is_partitioned ? relation.partitions : relation.children) {
        if (relations_.contains(oid) && found.insert(std::to_string(oid)).second)
          open.push_back(&relations_.at(oid));
      }
    }
    return {found.begin(), found.end()};
  }

  /// A query of the table in the source shows their rows too.
  void warn_of_children(const Relation& parent) {
    for (const Oid oid : parent.children) {
      const auto child = relations_.find(oid);
      if (child == relations_.end()) continue;
      const TableName& name = child->second.name;
      if (options_.tables.includes(name) || options_.tables.excludes(name)) continue;
      catalog_.findings.push_back(
          {.cause = std::format("The copy of {} lacks the rows of {}, which inherits from it.",
                                parent.name.text(), name.text()),
           .fix = "Add that to source.tables, for a copy of its own, or to source.exclude.",
           .is_warning = true});
    }
  }

  bool is_wanted_by_default(const Relation& relation, const ChosenTable& table) {
    // Another pipeline may have this database as its target.
    if (relation.is_from_extension || relation.name.schema == "twincommit" ||
        relation.name.table.starts_with(pg::kStagingPrefix)) {
      return false;
    }
    if (!options_.owns_publication() && options_.tables.include.empty() &&
        std::ranges::none_of(table.leaves, &Leaf::is_published)) {
      return false;
    }
    if (relation.is_logged || relation.is_partitioned) return true;
    catalog_.findings.push_back(
        {.cause = std::format("{} is left out: it is unlogged or foreign, so its changes are not in the log.",
                              relation.name.text()),
         .fix = "Make it a logged table, or add it to source.exclude.",
         .is_warning = true});
    return false;
  }

  void add_leaves(const Relation& relation, ChosenTable& table) const {
    if (options_.tables.excludes(relation.name)) return;
    for (const Oid partition : relation.partitions) add_leaves(relations_.at(partition), table);
    if (relation.is_partitioned) return;

    Leaf& leaf = table.leaves.emplace_back(Leaf{.relation = relation});
    leaf.is_published = catalog_.publication && catalog_.publication->all_tables;
    for (const Relation* at = &relation; at->oid != table.oid; at = &relations_.at(at->parent))
      leaf.path.insert(leaf.path.begin(), {.relation = at->oid, .attachment = at->attachment});
    for (Oid oid = relation.oid; oid != 0; oid = relations_.at(oid).parent) {
      const Relation& level = relations_.at(oid);
      leaf.membership += std::format("{}.{}.{}.{} ", level.attachment, level.listing, level.schema_listing,
                                     level.schema_stamp);
      leaf.is_published = leaf.is_published || level.listing != 0 || level.schema_listing != 0;
    }
  }

  const Options& options_;
  const Relations& relations_;
  Catalog& catalog_;
};

}  // namespace

Catalog CatalogReader::read_in_transaction(pg::Connection& connection, const std::set<pg::Digest>& held) {
  Catalog catalog = begin_reading(connection);
  catalog.publication = read_publication(connection, options_.publication_name());
  Relations relations = read_relations(connection, options_.publication_name());
  Chooser(options_, relations, catalog).choose();

  pg::TypeCatalog types = read_digests(connection, relations, catalog.publication, catalog.tables);
  std::set<Oid> needed;
  const auto is_held = [&](const ChosenTable& table) { return table.digest && held.contains(*table.digest); };
  for (const ChosenTable& table : catalog.tables | std::views::filter(is_held)) {
    catalog.unchanged[table.schema.name] = table.estimated_bytes();
    needed.insert_range(table.leaf_oids());
  }
  std::erase_if(catalog.tables, is_held);
  auto attributes = read_attributes(connection, relations_of(catalog.tables, relations));
  expressions_.fill(connection, catalog.tables, types, attributes);
  read_bounds(connection, attributes, catalog.tables);
  std::string case_rules =
      expressions_.empty() || options_.evaluates_generated ? "" : pg::case_rules(connection);
  connection.run("COMMIT");

  const TableRules rules{
      .options = options_,
      .types = types,
      .role = pg::identifier(connection.role()),
      .sends_generated =
          catalog.publication ? catalog.publication->sends_generated : connection.server_version() >= 180000,
      .via_root = catalog.publication && catalog.publication->via_root,
      .identity_needs_generated = connection.server_version() >= 180000,
      .raw_text = raw_text_,
      .raw_char = connection.server_version() < 150000 && connection.server_encoding() == "UTF8",
      .case_rules = std::move(case_rules),
      .encoding = std::string(connection.server_encoding()),
      .next_xid = catalog.visibility.next_xid()};
  for (ChosenTable& table : catalog.tables) {
    Relation& root = relations.at(table.oid);
    for (Leaf& leaf : table.leaves) {
      leaf.relation.attributes = std::move(attributes[leaf.relation.oid]);
      leaf.shape = shape_of(leaf.relation.attributes);
    }
    if (root.is_partitioned) root.attributes = std::move(attributes[table.oid]);
    rules.describe(root.is_partitioned ? root : table.leaves.front().relation, table);
    if (!table.problem) needed.insert_range(table.leaf_oids());
  }
  for (const Relation& relation : relations | std::views::values) {
    if (relation.listing != 0 && !needed.contains(relation.oid)) catalog.surplus.push_back(relation.name);
  }
  return catalog;
}

Catalog CatalogReader::read(pg::Connection& connection, const std::set<pg::Digest>& held) {
  try {
    return read_in_transaction(connection, held);
  } catch (const pg::ServerError& error) {
    connection.run("ROLLBACK");
    if (error.sqlstate() != pg::sqlstate::kInsufficientPrivilege) throw;
    throw Error(error.kind(), error.what(),
                std::format("Grant the role {} that right in the source. By default every role has it.",
                            pg::identifier(connection.role())));
  }
}

Charset read_charset(pg::Connection& connection) {
  const std::string encoding = connection.server_encoding();
  if (encoding == "SQL_ASCII") return Charset::unchecked();
  // Every byte of LATIN1 converts. The server is left to convert encodings of several bytes a character.
  if (encoding == "UTF8" || encoding == "LATIN1" || encoding.starts_with("EUC")) return {};

  std::vector<std::string> upper_half(128);
  for (std::size_t at = 0; at < upper_half.size(); ++at) {
    try {
      upper_half[at] =
          connection.run(std::format("SELECT E'\\x{:x}' AS letter", 128 + at)).front().text("letter");
    } catch (const pg::ServerError& error) {
      if (error.sqlstate() != pg::sqlstate::kUntranslatableCharacter) throw;
    }
  }
  return Charset::single_byte(std::move(upper_half));
}

}  // namespace tc::pgsource
