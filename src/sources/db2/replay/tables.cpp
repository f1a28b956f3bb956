#include "sources/db2/replay/tables.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "io/log.h"
#include "sources/db2/replay/lineage.h"

namespace tc::db2 {

void Tables::restore(std::span<const TableRecord> stored, const TableFilter& filter) {
  for (const TableRecord& record : stored) {
    std::optional<Lineage> lineage = Lineage::parse(record.name, record.lineage);
    if (!lineage || record.state == TableState::dropped || !filter.includes(record.name) ||
        filter.excludes(record.name))
      continue;
    tables_[record.name] = {
        .table = std::make_shared<const Table>(std::move(lineage->definition), order_, nullptr),
        .valid_from = lineage->valid_from,
        .is_forgiven =
            record.resyncs_requested > record.resyncs_served || record.state != TableState::streaming};
  }
  index();
}

void Tables::start_anew() { apply(reading_after(reading_.from).from); }

void Tables::start_listing(Lri from) {
  start_anew();
  for (KnownTable& known : tables_ | std::views::values) {
    const std::optional<Event> last =
        source_.last_break(known.table->definition, from, reading_.to, /*is_altered=*/false);
    known.valid_from = last ? Lri{.lfs = last->lri.lfs, .lsn = last->lri.lsn + 1} : from;
    // What came before a drop was another table's.
    known.is_forgiven = last && last->kind == Work::Kind::drop;
  }
}

void Tables::offer(Reading reading) {
  if (reading.from < reading_.from) return;
  reading_ = std::move(reading);
  is_applied_ = false;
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
  if (!is_applied_ && now >= reading_.from) apply(now);
}

void Tables::apply(Lri now) {
  is_applied_ = true;
  std::map<TableName, KnownTable> earlier = std::exchange(tables_, {});
  for (const Definition& fresh : reading_.tables) {
    auto node = earlier.extract(fresh.name);
    KnownTable& known = tables_[fresh.name];
    if (node && node.mapped().table->definition.is_same_table(fresh)) {
      known = std::move(node.mapped());
      if (known.table->definition != fresh)
        adopt(known, fresh, now, /*is_altered=*/false, /*has_new_layout=*/false);
      continue;
    }
    known = {.table = std::make_shared<const Table>(fresh, order_, nullptr),
             .valid_from = reading_.to,
             .discontinuity = "another table took its name"};
    has_news_ = true;
  }
  has_news_ = has_news_ || !earlier.empty();
  index();
}

bool Tables::follow(TableId part, std::span<const Event> events, Lri commit) {
  KnownTable& known = *parts_.at(part);
  const auto has = [&](Work::Kind kind) {
    return std::ranges::any_of(events, [&](const Event& event) {
      return event.kind == kind && of_part(event.part) == &known && event.lri >= known.valid_from;
    });
  };
  if (commit < known.valid_from) return false;
  const bool has_new_layout = has(Work::Kind::new_layout);
  const bool is_dropped = has(Work::Kind::drop);
  const bool is_altered = has(Work::Kind::alter_column);
  const bool is_unaccounted =
      has_new_layout || has(Work::Kind::unlogged) || has(Work::Kind::capture_off) ||
      (has(Work::Kind::initialize) && !has(Work::Kind::truncate) && !has(Work::Kind::create));
  std::ignore = reading_after(commit);
  const Definition* fresh = present(known.table->definition);
  if (fresh == nullptr) {
    // It is gone by now, or no longer chosen. Its id can be another's before the log reaches the reading.
    if (has_new_layout || is_dropped) known.valid_from = reading_.to;
    has_news_ = true;
    return is_unaccounted && !is_dropped;
  }
  Definition renamed = *fresh;
  renamed.name = known.table->name();
  adopt(known, std::move(renamed), commit, is_altered, has_new_layout);
  index();
  // A dropped part of a table that is still there was a partition.
  return is_unaccounted || is_dropped;
}

void Tables::adopt(KnownTable& known, Definition fresh, Lri now, bool is_altered, bool has_new_layout) {
  const Table& old = *known.table;
  const bool breaks_later = source_.last_break(old.definition, now, reading_.to, is_altered).has_value();
  if (fresh == old.definition && !breaks_later && !has_new_layout) return;
  const bool has_other_parts = fresh.parts != old.definition.parts;
  auto next = std::make_shared<const Table>(fresh, order_, &old);
  const bool extends = next->extends(old);
  if (has_new_layout) known.valid_from = std::max(known.valid_from, now);
  if (breaks_later || has_other_parts || (!extends && !has_new_layout) || (old.problem && !next->problem))
    known.valid_from = std::max(known.valid_from, reading_.to);
  if (breaks_later || has_other_parts || !extends || has_new_layout) {
    known.discontinuity =
        has_other_parts ? "its partitions changed" : "a column was dropped, or is stored in another way";
    next = std::make_shared<const Table>(std::move(fresh), order_, nullptr);
  }
  known.table = std::move(next);
  has_news_ = true;
}

void Tables::look_for_parts(Lri now) {
  if (reading_.from <= now) {
    std::optional<Reading> reading = source_.read(/*may_fail=*/true);
    if (!reading) return;
    offer(std::move(*reading));
  }
  for (const Definition& fresh : reading_.tables) {
    const auto found = tables_.find(fresh.name);
    if (found == tables_.end()) continue;
    const Definition& old = found->second.table->definition;
    if (old.is_same_table(fresh) && old.parts != fresh.parts)
      adopt(found->second, fresh, now, /*is_altered=*/false, /*has_new_layout=*/false);
  }
  if (has_news_) index();
}

bool Tables::may_have_changed(const KnownTable& known, Lri now) {
  const Definition& definition = known.table->definition;
  const Lri to = reading_after(now).to;
  const Definition* fresh = present(definition);
  return fresh == nullptr || fresh->columns != definition.columns ||
         source_.last_break(definition, now, to, /*is_altered=*/true);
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
    news.push_back({.schema = known.table->schema,
                    .identity = std::format("{} {}", definition.id, definition.created),
                    .problem = known.table->problem,
                    .lineage = Lineage{.definition = definition, .valid_from = known.valid_from}.text(),
                    .discontinuity = std::exchange(known.discontinuity, {})});
  }
  return news;
}

std::vector<TablePtr> Tables::all() const {
  return tables_ | std::views::values | std::views::transform(&KnownTable::table) |
         std::ranges::to<std::vector>();
}

}  // namespace tc::db2
