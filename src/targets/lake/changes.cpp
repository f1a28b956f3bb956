#include "targets/lake/changes.h"

#include "connector/change_run.h"

namespace tc::lake {
namespace {

/// Erased rows are deleted in runs of this size.
constexpr std::size_t kErasedBytes = 8 * kMiB;

/// Whether a log's rows still have their keys, and what the bounds test, in the same columns.
bool can_find_rows(const LakeSchema& schema, const Bounds& bounds, const Placing& placing) {
  const Schema& source = schema.source();
  return bounds.can_test(source) && !placing.doubts(source, schema.identity()) &&
         !placing.doubts(source, BoundsTest(source, bounds).columns());
}

}  // namespace

void DraftChanges::apply(std::string_view records) {
  split_at_erases(records, std::bind_front(&DraftChanges::apply_run, this),
                  std::bind_front(&DraftChanges::erase, this));
}

void DraftChanges::finish() { merger_.complete(); }

void DraftChanges::apply_run(std::string_view records) {
  if (draft_.schema().is_log()) {
    add_log_rows(draft_, records, placing_);
  } else {
    merger_.apply(records);
  }
}

void DraftChanges::erase(const Commit& commit, const Bounds& bounds) {
  if (placing_.is_history && !can_find_rows(draft_.schema(), bounds, placing_)) return;
  merger_.complete();
  ChangeRun run;
  std::string record;
  std::vector<Cell> cells;
  draft_.read_within(bounds, /*may_lack=*/placing_.is_history,
                     [&](std::string_view rows, std::size_t /*count*/) {
                       while (!rows.empty()) {
                         const Row row = split_row(rows, cells);
                         rows.remove_prefix(row.size());
                         record.clear();
                         append_record(record, {.op = Op::remove, .before = row});
                         run.add(commit, record);
                       }
                       if (run.records().size() < kErasedBytes) return;
                       apply_run(run.records());
                       run.clear(2 * kErasedBytes);
                     });
  apply_run(run.records());
}

void apply_changes(Draft& draft, std::string_view records, Placing placing) {
  DraftChanges changes(draft, placing);
  changes.apply(records);
  changes.finish();
}

}  // namespace tc::lake
