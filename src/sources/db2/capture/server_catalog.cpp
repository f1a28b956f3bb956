#include "sources/db2/capture/server_catalog.h"

#include "io/clock.h"
#include "sources/db2/decode/work.h"

namespace tc::db2 {
namespace {

constexpr Duration kCatalogPatience = 1min;

}  // namespace

LogReader& ServerCatalog::log() { return log_ ? *log_ : log_.emplace(options_, stop_); }

std::optional<Reading> ServerCatalog::read(bool may_fail) {
  for (Interval patience(kCatalogPatience); !patience.due(); sleep_for(100ms, stop_)) {
    const Lri from = log().end();
    if (std::optional<std::vector<Definition>> tables = server_.catalog())
      return Reading{.tables = std::move(*tables), .from = from, .to = log().end()};
    if (may_fail) return std::nullopt;
  }
  throw Error(ErrorKind::transient,
              "The catalog cannot be read, as an open transaction's DDL keeps it locked.",
              "End that transaction; MON_GET_UNIT_OF_WORK shows it.");
}

void ServerCatalog::scan(Lri from, Lri to) {
  const ByteOrder order = log().order();
  for (scanned_ = std::max(scanned_, from); scanned_ < to;) {
    const LogBatch batch = log().read(scanned_);
    for_each_logged(batch.bytes, batch.records, order, scanned_, [&](const Record& record) {
      if (record.kind != Record::Kind::work && record.kind != Record::Kind::information) return;
      const Work work(record, order);
      if (work.kind == Work::Kind::new_layout || work.kind == Work::Kind::drop_columns ||
          work.kind == Work::Kind::drop) {
        marks_[work.table].layout = record.lri;
        marks_[work.table].is_drop = work.kind == Work::Kind::drop;
      }
      if (work.kind == Work::Kind::drop_columns) marks_[work.table].narrowed = record.lri;
      if (work.kind == Work::Kind::capture_off) marks_[work.table].uncaptured = record.lri;
      if (work.kind == Work::Kind::alter_column) marks_[work.table].altered = record.lri;
      if (work.kind == Work::Kind::reorganize) marks_[work.table].reorganized = record.lri;
    });
    scanned_ = batch.next;
    // What is not written yet is not committed, so the catalog does not show it.
    if (batch.is_at_end) return;
  }
}

Marks ServerCatalog::look_ahead(const Definition& table, Lri from, Lri to) {
  scan(from, to);
  std::vector<TableId> ids = table.parts;
  ids.push_back(table.id);
  Marks last;
  const auto later = [&](Lri known, Lri other) { return other >= from ? std::max(known, other) : known; };
  for (const TableId id : ids) {
    const auto found = marks_.find(id);
    if (found == marks_.end()) continue;
    const Marks& marks = found->second;
    last = {.layout = later(last.layout, marks.layout),
            .is_drop = later(last.layout, marks.layout) == marks.layout ? marks.is_drop : last.is_drop,
            .narrowed = later(last.narrowed, marks.narrowed),
            .uncaptured = later(last.uncaptured, marks.uncaptured),
            .altered = later(last.altered, marks.altered),
            .reorganized = later(last.reorganized, marks.reorganized)};
  }
  return last;
}

}  // namespace tc::db2
