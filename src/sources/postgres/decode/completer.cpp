#include "sources/postgres/decode/completer.h"

#include <algorithm>
#include <utility>

namespace tc::pgsource {
namespace {

constexpr std::size_t kMostHeldBytes = 4 * kMiB;
/// About what a held call takes beside its rows.
constexpr std::size_t kCallBytes = 160;
/// For all batches together. A result can be far larger than its inputs.
constexpr std::size_t kMostResultBytes = 8 * kMiB;
/// Tells our marks from the sink's.
constexpr LogSink::Mark kOwnMark = LogSink::Mark{1} << 63U;

}  // namespace

bool Completer::complete(TxnId txn, const Change& change, const Layout& layout, bool has_whole_before) {
  before_.clear();
  after_.clear();
  if (!change.before.empty()) split_row(change.before, before_);
  if (!change.after.empty()) split_row(change.after, after_);
  const auto lacks_input = [&](const Formula& formula) {
    return change.op == Op::update && std::ranges::any_of(formula.inputs, [&](std::size_t input) {
             return after_[input].is_unchanged();
           });
  };
  for (const auto& formula : layout.formulas) {
    if (lacks_input(*formula) && !keeps_inputs(*layout.schema, *formula)) {
      evaluator_.note_missing_input(*layout.schema, *formula);
      return false;
    }
  }

  HeldRow before{.bytes = std::string(change.before)};
  HeldRow after{.bytes = std::string(change.after)};
  for (const auto& formula : layout.formulas) {
    if (has_whole_before) before.gaps.push_back(request(layout, formula, before_));
    if (after_.empty()) continue;
    after.gaps.push_back(lacks_input(*formula) ? Gap{.column = formula->column}
                                               : request(layout, formula, after_));
  }
  open_.try_emplace(txn);
  hold(change.before.size() + change.after.size() + (2 * layout.formulas.size() * sizeof(Gap)),
       [this, txn, op = change.op, schema = change.schema, old_row = std::move(before),
        new_row = std::move(after)] mutable {
         if (fill(old_row) && fill(new_row)) {
           sink_.change(txn, {.op = op, .schema = schema, .before = old_row.bytes, .after = new_row.bytes});
         } else if (auto& unreadable = open_.at(txn).unreadable; !std::ranges::contains(unreadable, schema)) {
           unreadable.push_back(schema);
         }
       });
  return true;
}

// The log repeats every small value, changed or not. Only of the key does it tell which.
bool Completer::keeps_inputs(const Schema& schema, const Formula& formula) const {
  return std::ranges::all_of(formula.inputs, [&](std::size_t input) {
    return after_[input].is_unchanged() ||
           (schema.is_key(input) && (before_.empty() || before_[input].packed() == after_[input].packed()));
  });
}

Completer::Gap Completer::request(const Layout& layout, const std::shared_ptr<const Formula>& formula,
                                  std::span<const Cell> cells) {
  Batch& batch = batches_[formula.get()];
  if (!batch.formula) batch = {.schema = layout.schema, .formula = formula};
  std::string row;
  begin_row(row, formula->inputs.size());
  for (const std::size_t input : formula->inputs) row += cells[input].packed();
  // An update's old and new row often have the same inputs.
  if (batch.rows.empty() || batch.rows.back() != row) {
    held_bytes_ += sizeof(std::string) + row.size();
    batch.rows.push_back(std::move(row));
  }
  return {.column = formula->column, .batch = &batch, .row = batch.rows.size() - 1};
}

bool Completer::fill(HeldRow& row) {
  if (row.gaps.empty()) return true;
  split_row(row.bytes, filled_);
  std::string unchanged;
  append_big_endian(unchanged, Cell::kUnchanged);
  for (const auto& [column, batch, at] : row.gaps) {
    if (batch == nullptr) {
      filled_[column] = Cell(unchanged.data());
      continue;
    }
    if (!batch->has_failed && at >= batch->first + batch->cells.size()) evaluate_from(at, *batch);
    if (batch->has_failed) return false;
    filled_[column] = Cell(batch->cells[at - batch->first].data());
  }
  std::string whole;
  begin_row(whole, filled_.size());
  for (const Cell cell : filled_) whole += cell.packed();
  row.bytes = std::move(whole);
  return true;
}

void Completer::evaluate_from(std::size_t row, Batch& batch) {
  const auto slice = std::span(batch.rows).subspan(row, std::min(batch.slice_rows, batch.rows.size() - row));
  batch.first = row;
  batch.cells.clear();
  // What does not fit is dropped, and evaluated again with the next slice.
  std::size_t bytes = 0;
  batch.has_failed = !evaluator_.evaluate(*batch.schema, *batch.formula, slice, [&](std::string_view cell) {
    if (bytes > kMostResultBytes / batches_.size()) return;
    bytes += cell.size();
    batch.cells.emplace_back(cell);
  });
  batch.slice_rows = batch.cells.size() == slice.size() ? 8 * slice.size() : batch.cells.size();
}

void Completer::hold(std::size_t bytes, std::move_only_function<void()> call) {
  held_.push_back(std::move(call));
  held_bytes_ += kCallBytes + bytes;
  if (held_bytes_ >= kMostHeldBytes) flush();
}

void Completer::flush() {
  if (held_.empty()) return;
  for (; !held_.empty(); held_.pop_front()) held_.front()();
  batches_.clear();
  held_bytes_ = 0;
}

void Completer::change(TxnId txn, const Change& change) {
  if (held_.empty()) return sink_.change(txn, change);
  open_.try_emplace(txn);
  hold(change.before.size() + change.after.size(),
       [this, txn, op = change.op, schema = change.schema, before = std::string(change.before),
        after = std::string(change.after)] {
         sink_.change(txn, {.op = op, .schema = schema, .before = before, .after = after});
       });
}

LogSink::Mark Completer::mark(TxnId txn) {
  const auto found = open_.find(txn);
  if (found == open_.end()) return sink_.mark(txn);
  std::vector<Mark>& marks = found->second.marks;
  const std::size_t at = marks.size();
  marks.push_back(sink_.mark(txn));
  if (!held_.empty()) hold(0, [this, txn, at] { open_.at(txn).marks[at] = sink_.mark(txn); });
  return kOwnMark | at;
}

// The server sends a rollback only for what it has streamed, a block at a time, so these are few.
void Completer::rollback_to(TxnId txn, Mark mark) {
  flush();
  const auto found = open_.find(txn);
  if (found == open_.end()) return sink_.rollback_to(txn, mark);
  sink_.rollback_to(txn, mark < kOwnMark ? mark : found->second.marks[mark - kOwnMark]);
  if (sink_.mark(txn) == 0 && found->second.unreadable.empty()) open_.erase(found);
}

void Completer::abort(TxnId txn) {
  const auto pass = [this, txn] {
    open_.erase(txn);
    sink_.abort(txn);
  };
  if (held_.empty()) return pass();
  hold(0, pass);
}

void Completer::commit(const Commit& commit, std::string_view cursor,
                       std::span<const SchemaNumber> unreadable) {
  if (held_.empty()) return pass_commit(commit, cursor, unreadable);
  hold(
      cursor.size() + unreadable.size_bytes(),
      [this, commit, place = std::string(cursor),
       schemas = std::vector(unreadable.begin(), unreadable.end())] { pass_commit(commit, place, schemas); });
}

void Completer::pass_commit(const Commit& commit, std::string_view cursor,
                            std::span<const SchemaNumber> unreadable) {
  const auto node = open_.extract(commit.txn);
  if (node.empty()) return sink_.commit(commit, cursor, unreadable);
  std::vector<SchemaNumber>& all = node.mapped().unreadable;
  for (const SchemaNumber schema : unreadable) {
    if (!std::ranges::contains(all, schema)) all.push_back(schema);
  }
  sink_.commit(commit, cursor, all);
}

void Completer::tables(std::vector<SourceTable> tables) {
  flush();
  sink_.tables(std::move(tables));
}

void Completer::pause(bool caught_up) {
  flush();
  sink_.pause(caught_up);
}

}  // namespace tc::pgsource
