#include "sources/db2/replay/tables.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "io/log.h"
#include "sources/db2/replay/lineage.h"

namespace tc::db2 {
namespace {

std::string identity_of(const Definition& table, std::uint32_t generation) {
  return std::format("{} {} {}", table.id, table.created, generation);
}

/// `before` is what is known up to the place that was looked ahead from.
Drops drops_with(Drops before, const Marks& ahead) {
  if (ahead.narrowed != Lri()) return Drops::some;
  return before == Drops::none && ahead.uncaptured != Lri() ? Drops::unknown : before;
}

/// While data capture is off, only the names or a REORG can tell of a drop. Neither need do so for a column
/// that came and went, whose values may be hidden ones.
bool may_hide_drop(const Definition& old, const Definition& fresh, const Marks& ahead,
                   bool has_column_rules) {
  if (ahead.uncaptured == Lri()) return false;
  const auto name = &ColumnDefinition::name;
  return has_column_rules || ahead.reorganized != Lri() ||
         !std::ranges::equal(old.columns, fresh.columns | std::views::take(old.columns.size()), {}, name,
                             name);
}

}  // namespace

void Tables::remember(std::span<const TableRecord> stored) {
  for (const TableRecord& record : stored) {
    std::optional<Lineage> lineage = Lineage::parse(record.name, record.lineage);
    if (!lineage) continue;
    TablePtr& table = former_[{lineage->definition.id, lineage->definition.created}];
    if (!table || record.state != TableState::dropped)
      table = std::make_shared<const Table>(std::move(lineage->definition), order_, nullptr,
                                            std::move(lineage->column_ids));
  }
}

void Tables::restore(std::span<const TableRecord> stored, const TableFilter& filter) {
  remember(stored);
  for (const TableRecord& record : stored) {
    const std::optional<Lineage> lineage = Lineage::parse(record.name, record.lineage);
    if (!lineage || record.state == TableState::dropped || !filter.includes(record.name) ||
        filter.excludes(record.name))
      continue;
    tables_[record.name] = {
        .table = std::make_shared<const Table>(lineage->definition, order_, nullptr, lineage->column_ids),
        .valid_from = lineage->valid_from,
        .is_forgiven =
            record.resyncs_requested > record.resyncs_served || record.state != TableState::streaming};
  }
  index();
}

void Tables::start_anew(std::span<const TableRecord> stored) {
  remember(stored);
  apply(reading_after(reading_.from).from);
}

void Tables::start_listing(Lri from) {
  start_anew({});
  for (KnownTable& known : tables_ | std::views::values) {
    const Marks marks = source_.look_ahead(known.table->definition, from, reading_.to);
    // A column's new type reaches the rows with the next REORG.
    const Lri last = std::max(marks.layout, marks.reorganized > marks.altered ? marks.altered : Lri());
    known.valid_from = last != Lri() ? Lri{.lfs = last.lfs, .lsn = last.lsn + 1} : from;
    // What came before a drop was another table's.
    known.is_forgiven = marks.is_drop && last == marks.layout;
  }
}

void Tables::offer(Reading reading) {
  if (reading.from < reading_.from) return;
  reading_ = std::move(reading);
  if (first_reading_ == Lri()) first_reading_ = reading_.to;
  if (std::exchange(is_applied_, false)) due_at_ = reading_.from;
}

void Tables::poll() {
  if (!is_applied_) return;
  if (std::optional<Reading> reading = source_.read(/*may_fail=*/true)) offer(std::move(*reading));
}

const Reading& Tables::reading_after(Lri place) {
  if (reading_.from > place) return reading_;
  offer(source_.read(/*may_fail=*/false).value_or(Reading()));
  return reading_;
}

const Definition* Tables::present(const Definition& table) const {
  const auto found =
      std::ranges::find_if(reading_.tables, std::bind_front(&Definition::is_same_table, &table));
  return found == reading_.tables.end() ? nullptr : &*found;
}

void Tables::reach(Lri now) {
  if (!is_applied_ && now >= due_at_) apply(now);
}

void Tables::apply(Lri now) {
  is_applied_ = true;
  std::map<TableName, KnownTable> earlier = std::exchange(tables_, {});
  for (const KnownTable& known : earlier | std::views::values)
    former_[{known.table->definition.id, known.table->definition.created}] = known.table;
  for (const Definition& fresh : reading_.tables) {
    auto node = earlier.extract(fresh.name);
    KnownTable& known = tables_[fresh.name];
    if (node && node.mapped().table->definition.is_same_table(fresh)) {
      known = std::move(node.mapped());
      if (known.table->definition != fresh) adopt_unannounced(known, fresh, now);
      continue;
    }
    const TablePtr& former = former_[{fresh.id, fresh.created}];
    known = {.table = std::make_shared<const Table>(
                 fresh, order_, nullptr, former ? former->ids_for(fresh, Drops::unknown) : ColumnIds()),
             .valid_from = reading_.to,
             .discontinuity = "another table took its name"};
    has_news_ = true;
  }
  has_news_ = has_news_ || !earlier.empty();
  index();
}

// Those before `valid_from` count too, as a reading of the catalog can just miss their commit.
Drops Tables::drops_in(std::span<const Event> events, const KnownTable& known) const {
  Drops drops = Drops::none;
  for (const Event& event : events) {
    if (of_part(event.part) != &known) continue;
    if (event.kind == Work::Kind::drop_columns) return Drops::some;
    if (event.kind == Work::Kind::capture_off) drops = Drops::unknown;
  }
  return drops;
}

bool Tables::follow(TableId part, std::span<const Event> events, Lri commit) {
  KnownTable& known = *parts_.at(part);
  const auto has = [&](Work::Kind kind) {
    return std::ranges::any_of(events, [&](const Event& event) {
      return event.kind == kind && of_part(event.part) == &known && event.lri >= known.valid_from;
    });
  };
  if (commit < known.valid_from) return false;
  const bool has_new_layout = has(Work::Kind::new_layout) || has(Work::Kind::drop_columns);
  const bool is_dropped = has(Work::Kind::drop);
  const bool is_altered = has(Work::Kind::alter_column);
  const bool is_unaccounted =
      has_new_layout || has(Work::Kind::unlogged) || has(Work::Kind::capture_off) ||
      (has(Work::Kind::initialize) && !has(Work::Kind::truncate) && !has(Work::Kind::create));
  std::ignore = reading_after(commit);
  const Definition* fresh = present(known.table->definition);
  if (fresh == nullptr) {
    // It is gone by now, or no longer chosen. Its id can be another's before the log reaches the reading.
    if (has_new_layout || is_altered || is_dropped || has(Work::Kind::create)) known.valid_from = reading_.to;
    has_news_ = true;
    return (is_unaccounted || is_altered) && !is_dropped;
  }
  Definition renamed = *fresh;
  renamed.name = known.table->name();
  const Table& old = *known.table;
  const bool extends = Table(renamed, order_, &old).extends(old);
  const Marks ahead = source_.look_ahead(renamed, commit, reading_.to);
  const Drops drops = drops_with(drops_in(events, known), ahead);
  const bool breaks_now = has_new_layout || (is_altered && !extends);
  // A type that was changed and changed back leaves no trace in the catalog.
  const bool may_have_returned = is_altered && ahead.altered != Lri() && ahead.reorganized != Lri();
  if (breaks_now || may_have_returned || (is_altered && ahead.layout != Lri())) {
    adopt(known, std::move(renamed), /*breaks=*/true, std::max({commit, ahead.layout, ahead.altered}), drops);
  } else if (extends && ahead.layout == Lri() &&
             !may_hide_drop(old.definition, renamed, ahead, has_column_rules_) &&
             (renamed.parts == old.definition.parts || is_unaccounted || is_dropped)) {
    adopt(known, std::move(renamed), /*breaks=*/false, commit, drops);
  }
  index();
  const bool is_stamped =
      has(Work::Kind::reorganize) && std::ranges::any_of(fresh->columns, &ColumnDefinition::is_change_time);
  // A dropped part of a table that is still there was a partition.
  return is_unaccounted || is_dropped || is_stamped;
}

void Tables::adopt_unannounced(KnownTable& known, const Definition& fresh, Lri now) {
  const Table& old = *known.table;
  const Marks ahead = source_.look_ahead(fresh, now, reading_.to);
  const bool breaks = !Table(fresh, order_, &old).extends(old) || ahead.layout != Lri();
  if (old.problem) known.valid_from = reading_.to;
  adopt(known, fresh, breaks, reading_.to,
        drops_with(breaks || old.problem ? Drops::unknown : Drops::none, ahead));
}

void Tables::adopt(KnownTable& known, Definition fresh, bool breaks, Lri valid_from, Drops drops) {
  const TablePtr old = known.table;
  if (fresh == old->definition && !breaks) return;
  if (breaks) {
    known.valid_from = std::max(known.valid_from, valid_from);
    known.discontinuity = "a column was dropped, or is stored in another way";
  } else if (fresh.parts != old->definition.parts) {
    known.discontinuity = "its partitions changed";
  } else if (fresh.key_created != old->definition.key_created) {
    known.discontinuity = "its key was dropped or made anew";
  }
  ColumnIds ids = old->ids_for(fresh, drops);
  known.table = std::make_shared<const Table>(
      std::move(fresh), order_, known.discontinuity.empty() ? old.get() : nullptr, std::move(ids));
  has_news_ = true;
}

void Tables::look_for_parts(const absl::flat_hash_set<TableId>& strangers, Lri now) {
  if (reading_.from <= now) {
    std::optional<Reading> reading = source_.read(/*may_fail=*/true);
    if (!reading) return;
    offer(std::move(*reading));
  }
  const auto is_new = [&](TableId part) { return strangers.contains(part) && of_part(part) == nullptr; };
  for (const Definition& fresh : reading_.tables) {
    const auto found = tables_.find(fresh.name);
    if (found == tables_.end()) continue;
    const Table& old = *found->second.table;
    if (!old.problem && old.definition.is_same_table(fresh) && std::ranges::any_of(fresh.parts, is_new))
      adopt_unannounced(found->second, fresh, now);
  }
  if (has_news_) index();
}

bool Tables::is_past_copying(const KnownTable& known, Lri now) {
  std::ignore = reading_after(now);
  return present(known.table->definition) == nullptr && (!known.is_forgiven || now > first_reading_);
}

bool Tables::may_have_changed(const KnownTable& known, Lri now) {
  const Definition& definition = known.table->definition;
  const Marks ahead = source_.look_ahead(definition, now, reading_after(now).to);
  const Definition* fresh = present(definition);
  return fresh == nullptr || fresh->columns != definition.columns || ahead.layout != Lri() ||
         ahead.altered != Lri();
}

void Tables::index() {
  parts_.clear();
  for (KnownTable& known : tables_ | std::views::values) {
    if (known.table->problem) continue;
    for (const TableId part : known.table->definition.parts) parts_[part] = &known;
    parts_[known.table->definition.id] = &known;
  }
}

std::vector<SourceTable> Tables::take_news() {
  has_news_ = false;
  std::vector<SourceTable> news;
  for (KnownTable& known : tables_ | std::views::values) {
    const Definition& definition = known.table->definition;
    const std::uint32_t generation = known.table->column_ids.generation;
    news.push_back({.schema = known.table->schema,
                    .identity = identity_of(definition, generation),
                    .former_identity = generation > 0 ? identity_of(definition, generation - 1) : "",
                    .problem = known.table->problem,
                    .lineage = Lineage{.definition = definition,
                                       .column_ids = known.table->column_ids,
                                       .valid_from = known.valid_from}
                                   .text(),
                    .discontinuity = std::exchange(known.discontinuity, {})});
  }
  return news;
}

std::vector<TablePtr> Tables::all() const {
  return tables_ | std::views::values | std::views::transform(&KnownTable::table) |
         std::ranges::to<std::vector>();
}

}  // namespace tc::db2
