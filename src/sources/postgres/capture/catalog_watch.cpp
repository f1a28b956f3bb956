#include "sources/postgres/capture/catalog_watch.h"

#include <algorithm>
#include <ranges>

#include "io/log.h"
#include "sources/postgres/capture/lineage.h"
#include "sources/postgres/capture/publication.h"
#include "sources/postgres/capture/slot.h"
#include "sources/postgres/decode/lsn.h"

namespace tc::pgsource {

namespace {

Position whole_from(const ChosenTable& table) {
  Lsn until = 0;
  for (const Leaf& leaf : table.leaves) until = std::max(until, leaf.arrival.until);
  return table.has_new_leaves() ? SourceTable::kNotYet : position_of(until);
}

/// Whether each new leaf of `some` is a new leaf of `all`, with the same rows.
bool has_new_leaves_of(const ChosenTable& all, const ChosenTable& some) {
  const auto marks = [](const Leaf& leaf) {
    const Relation& relation = leaf.relation;
    return std::tie(leaf.is_new, relation.oid, leaf.membership, relation.file, relation.attribute_count);
  };
  return std::ranges::all_of(some.leaves, [&](const Leaf& leaf) {
    return !leaf.is_new || std::ranges::contains(all.leaves, marks(leaf), marks);
  });
}

/// They are most of its memory. A new leaf's go into the lineage once it is loaded, and a copy tests formulas
/// by them.
void free_descriptions(ChosenTable& table) {
  table.schema.columns = std::vector<Column>();
  table.stamps.clear();
  for (Leaf& leaf : table.leaves) {
    if (!leaf.is_new && leaf.formulas.empty()) leaf.relation.attributes = std::vector<Attribute>();
  }
}

void add_layouts(const SchemaPtr& schema, const ChosenTable& table, CatalogUpdate& update) {
  const auto paths = std::make_shared<Paths>();
  for (const Leaf& leaf : table.leaves) {
    if (leaf.is_new) continue;
    for (const Layout::Field& field : leaf.fields) {
      if (field.dropped == 0 && table.forms[field.column] == pg::BinaryForm::other)
        update.allows_binary = false;
    }
    (*paths)[leaf.relation.oid] = leaf.path;
    update.layouts[leaf.relation.oid] = {
        .schema = schema,
        .fields = leaf.fields,
        .formulas = leaf.formulas,
        .enums = table.enums,
        .paths = paths,
        .loaded = leaf.arrival.until == 0 ? Visibility() : Visibility(leaf.arrival.snapshot),
        .loaded_until = leaf.arrival.until,
        .settled = leaf.settled};
  }
}

}  // namespace

CatalogWatch::CatalogWatch(Control& control, const Options& options, Role role, const Charset& charset,
                           Resume resume, const PipelineState& stored)
    : control_(control),
      options_(options),
      role_(role),
      reader_(options, charset),
      resume_(std::move(resume)) {
  if (stored.checkpoint.resume.empty()) return;
  for (const TableRecord& record : stored.tables)
    known_[record.name].reported.lineage = stored_lineage(record, lsn_of(stored.checkpoint.position));
}

bool CatalogWatch::try_refresh() {
  try {
    control_.with([&](pg::Connection& connection) { read(connection); });
    return true;
  } catch (const pg::ServerError& error) {
    if (error.sqlstate() != pg::sqlstate::kLockNotAvailable &&
        error.sqlstate() != pg::sqlstate::kUndefinedTable)
      throw;
    return false;
  }
}

void CatalogWatch::refresh(const std::stop_token& stop) {
  for (Interval patience(5s); !try_refresh(); sleep_for(100ms, stop)) {
    if (!patience.due()) continue;
    log::warning("The source's catalog cannot be read while a table with a generated column is locked.",
                 {.fix = "Wait for the statement that has the lock, or end it."});
  }
}

void CatalogWatch::see(Xid xid, const std::stop_token& stop) {
  // A commit is in the log before it is visible: for long, if it waits for a synchronous standby.
  for (int tries = 0; !sees(xid); ++tries) {
    if (tries > 0) sleep_for(backoff(tries, 1ms, 1s), stop);
    refresh(stop);
  }
}

std::int64_t CatalogWatch::leaves() {
  const std::scoped_lock lock(mutex_);
  std::int64_t count = 0;
  for (const Known& known : known_ | std::views::values)
    count += known.table ? std::ssize(known.table->leaves) : 0;
  return count;
}

bool CatalogWatch::sees(Xid xid) {
  const std::scoped_lock lock(mutex_);
  return visibility_ && visibility_->sees(xid);
}

CatalogWatch::Known CatalogWatch::continue_table(pg::Connection& connection, const Catalog& catalog,
                                                 const Known& known, ChosenTable table,
                                                 std::set<Oid>& altered) {
  const SourceTable& was = known.reported;
  // A table with a problem may be unreadable, and gets a new copy in any case.
  Continuation continued = continue_lineage(connection, table.problem ? "" : was.lineage, catalog, table);
  table.problem = table.any_problem();
  SourceTable now = table.reported(resume_.source());
  now.schema = was.schema;
  if (!table.problem) {
    now.lineage = std::move(continued.lineage);
    now.discontinuity = std::move(continued.discontinuity);
    now.departed = std::move(continued.departed);
    now.whole_from = whole_from(table);
    now.doubted.assign_range(continued.doubted);
    if (table.has_new_leaves()) now.hindrance = was.hindrance;
  }
  if (!now.departed.empty()) {
    now.news = std::format("the rows of {} partition(s) that left it were deleted by their bounds",
                           continued.departed_leaves.size());
  }
  if (!was.schema || was.problem != now.problem || !now.discontinuity.empty() ||
      was.schema->definition() != table.schema.definition()) {
    table.schema.number = ++last_number_;
    now.schema = std::make_shared<const Schema>(table.schema);
  }
  free_descriptions(table);
  if ((now.schema != was.schema || now.lineage != was.lineage) && !was.lineage.empty() &&
      (now.discontinuity.empty() || options_.keeps_history)) {
    altered.insert_range(table.leaf_oids());
    altered.merge(continued.departed_leaves);
  }
  const bool has_same_leaves = known.table && has_new_leaves_of(*known.table, table);
  const bool is_settled = !table.problem && !table.has_new_leaves();
  return {.reported = std::move(now),
          .table = std::make_shared<const ChosenTable>(std::move(table)),
          .attached_by = has_same_leaves ? known.attached_by : catalog.read_at,
          .is_settled = is_settled};
}

std::set<pg::Digest> CatalogWatch::settled_digests() const {
  std::set<pg::Digest> digests;
  if (!visibility_ || visibility_->horizon() - whole_horizon_ >= kOldestHorizon) return digests;
  for (const Known& known : known_ | std::views::values) {
    if (known.is_settled && known.table->digest) digests.insert(*known.table->digest);
  }
  return digests;
}

void CatalogWatch::read(pg::Connection& connection) {
  Catalog catalog = publish_and_read(connection, options_, role_, reader_, settled_digests());
  require_same_publication(options_, catalog.publication, resume_.publication_stamp);

  bool changed = !visibility_ || catalog.tables.size() + catalog.unchanged.size() != known_.size();
  std::map<TableName, Known> next;
  std::set<Oid> altered;
  const Known unknown;
  for (ChosenTable& table : catalog.tables) {
    const auto found = known_.find(table.schema.name);
    const Known& was = found == known_.end() ? unknown : found->second;
    Known now = continue_table(connection, catalog, was, std::move(table), altered);
    const auto marks = [](const SourceTable& one) {
      return std::tie(one.schema, one.lineage, one.whole_from);
    };
    changed = changed || marks(now.reported) != marks(was.reported);
    const TableName name = now.reported.schema->name;
    next[name] = std::move(now);
  }

  const std::scoped_lock lock(mutex_);
  for (const auto& [name, bytes] : catalog.unchanged)
    next.insert(known_.extract(name)).position->second.reported.estimated_bytes = bytes;
  known_ = std::move(next);
  if (catalog.unchanged.empty()) whole_horizon_ = catalog.visibility.horizon();
  visibility_ = std::move(catalog.visibility);
  if (changed) queue_update(std::move(altered));
}

void CatalogWatch::queue_update(std::set<Oid> altered) {
  CatalogUpdate& update = updates_.emplace_back(CatalogUpdate{.altered = std::move(altered)});
  for (Known& known : known_ | std::views::values) {
    SourceTable& reported = known.reported;
    update.tables.push_back(reported);
    if (!reported.problem) add_layouts(reported.schema, *known.table, update);
    // These are told once.
    for (std::string* text : {&reported.discontinuity, &reported.departed, &reported.news}) text->clear();
  }
  has_new_leaves_ = std::ranges::contains(update.tables, SourceTable::kNotYet, &SourceTable::whole_from);
  has_updates_ = true;
}

std::vector<LeafLoad> CatalogWatch::new_leaves(Lsn position) {
  const std::scoped_lock lock(mutex_);
  std::vector<LeafLoad> loads;
  for (const Known& known : known_ | std::views::values) {
    if (known.reported.whole_from != SourceTable::kNotYet || position <= known.attached_by) continue;
    const auto table = std::make_shared<ChosenTable>(*known.table);
    std::erase_if(table->leaves, std::not_fn(&Leaf::is_new));
    loads.push_back({.schema = known.reported.schema, .table = table});
  }
  return loads;
}

std::vector<CatalogUpdate> CatalogWatch::note_loads(const std::vector<LeafLoad>& loads) {
  return control_.with([&](pg::Connection& /*connection*/) -> std::vector<CatalogUpdate> {
    const std::scoped_lock lock(mutex_);
    const auto is_current = [&](const LeafLoad& load) {
      const auto found = known_.find(load.schema->name);
      return found != known_.end() && found->second.reported.schema == load.schema &&
             has_new_leaves_of(*found->second.table, *load.table);
    };
    if (!std::ranges::all_of(loads, is_current)) return {};
    std::set<Oid> altered;
    for (const LeafLoad& load : loads) {
      Known& known = known_.at(load.schema->name);
      SourceTable& reported = known.reported;
      std::shared_ptr<const ChosenTable>& table = known.table;
      reported.hindrance = load.hindrance;
      if (load.arrival.at == 0) continue;
      const auto loaded = std::make_shared<ChosenTable>(*table);
      const std::vector<Oid> oids = load.table->leaf_oids();
      for (Leaf& leaf : loaded->leaves) {
        if (!std::ranges::contains(oids, leaf.relation.oid)) continue;
        leaf.is_new = false;
        leaf.arrival = load.arrival;
      }
      // An open transaction may have written them, or truncated what were all of the leaves.
      altered.insert_range(table->leaf_oids());
      table = loaded;
      reported.lineage = with_arrivals(reported.lineage, *table);
      reported.whole_from = whole_from(*table);
      reported.news =
          std::format("{} new partition(s) with {} rows were loaded alone", oids.size(), load.rows);
    }
    queue_update(std::move(altered));
    has_updates_ = false;
    return std::exchange(updates_, {});
  });
}

std::vector<CatalogUpdate> CatalogWatch::take_updates() {
  const std::scoped_lock lock(mutex_);
  has_updates_ = false;
  return std::exchange(updates_, {});
}

std::shared_ptr<const ChosenTable> CatalogWatch::find(const Schema& schema) {
  const std::scoped_lock lock(mutex_);
  const auto found = known_.find(schema.name);
  if (found == known_.end() || found->second.reported.schema->number != schema.number) return nullptr;
  return found->second.table;
}

}  // namespace tc::pgsource
