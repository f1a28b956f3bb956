#include "sources/postgres/capture/catalog_watch.h"

#include <algorithm>
#include <ranges>

#include "io/log.h"
#include "sources/postgres/capture/lineage.h"
#include "sources/postgres/capture/publication.h"
#include "sources/postgres/capture/slot.h"

namespace tc::pgsource {

CatalogWatch::CatalogWatch(Control& control, const Options& options, const Charset& charset,
                           std::string publication_stamp, const std::vector<TableRecord>& stored)
    : control_(control),
      options_(options),
      reader_(options, charset),
      publication_stamp_(std::move(publication_stamp)) {
  for (const TableRecord& record : stored) known_[record.name].reported.lineage = record.lineage;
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

bool CatalogWatch::sees(Xid xid) {
  const std::scoped_lock lock(mutex_);
  return visibility_ && visibility_->sees(xid);
}

void CatalogWatch::read(pg::Connection& connection) {
  Catalog catalog = publish_and_read(connection, options_, reader_);
  require_same_publication(options_, catalog.publication, publication_stamp_);

  bool changed = !visibility_ || catalog.tables.size() != known_.size();
  std::map<TableName, Known> next;
  std::set<Oid> altered;
  for (ChosenTable& table : catalog.tables) {
    const auto found = known_.find(table.schema.name);
    const SourceTable was = found == known_.end() ? SourceTable() : found->second.reported;
    // A table with a problem may be unreadable, and gets a new copy in any case.
    Continuation continued = continue_lineage(connection, table.problem ? "" : was.lineage, catalog, table);
    SourceTable now{.schema = was.schema,
                    .identity = std::to_string(table.oid),
                    .problem = table.problem,
                    .lineage = std::move(continued.lineage),
                    .discontinuity = std::move(continued.discontinuity),
                    .estimated_bytes = table.estimated_bytes()};
    if (table.problem) now.lineage.clear();
    if (!was.schema || was.problem != now.problem || !now.discontinuity.empty() ||
        was.schema->definition() != table.schema.definition()) {
      table.schema.number = ++last_number_;
      now.schema = std::make_shared<const Schema>(table.schema);
    }
    if (now.schema != was.schema || now.lineage != was.lineage) {
      changed = true;
      if (!was.lineage.empty() && now.discontinuity.empty()) altered.insert_range(table.leaf_oids());
    }
    Known& known = next[now.schema->name];
    known = {.reported = std::move(now), .table = std::make_shared<const ChosenTable>(std::move(table))};
  }

  const std::scoped_lock lock(mutex_);
  known_ = std::move(next);
  visibility_ = std::move(catalog.visibility);
  if (changed) queue_update(std::move(altered));
}

void CatalogWatch::queue_update(std::set<Oid> altered) {
  CatalogUpdate& update = updates_.emplace_back(CatalogUpdate{.altered = std::move(altered)});
  for (const auto& [reported, table] : known_ | std::views::values) {
    update.tables.push_back(reported);
    if (reported.problem) continue;
    for (const Leaf& leaf : table->leaves) {
      for (const Layout::Field& field : leaf.fields) {
        if (field.dropped == 0 && table->forms[field.column] == pg::BinaryForm::other)
          update.allows_binary = false;
      }
      update.layouts[leaf.relation.oid] = {.schema = reported.schema,
                                           .fields = leaf.fields,
                                           .formulas = leaf.formulas,
                                           .siblings = table->leaves.size(),
                                           .settled = leaf.settled};
    }
  }
  has_updates_ = true;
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
