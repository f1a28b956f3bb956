#include "agent/table_set.h"

#include <algorithm>
#include <array>
#include <expected>
#include <format>
#include <ranges>

#include "connector/realignment.h"
#include "io/crash_point.h"
#include "io/log.h"
#include "io/side_by_side.h"

namespace tc {

namespace {

/// A copy that ends sooner is stored only once.
constexpr Duration kProgressDelay = 1s;

bool is_altered(const Table& table, const SourceTable& reading) {
  return table.record.state == TableState::streaming && table.schema != reading.schema &&
         table.record.definition != reading.schema->definition();
}

/// Ends the connected run. The next one reads the table's changes anew, since the checkpoint has stayed.
Error rewind(const Table& table, std::string_view why) {
  return {ErrorKind::transient,
          std::format("The log is read again for the history of {}. {}", table.record.name.text(), why),
          "Nothing: its copy starts again."};
}

void warn_of_lacking_history(const Table& table, std::string_view why) {
  const std::string name = table.record.name.text();
  log::warning(
      std::format("The history of {} lacks its changes since its last copy became due, as {}", name, why),
      {.table = name});
}

/// Returns the table's record from then on.
TableRecord publish(const Table& table, Position position) {
  TableRecord record = table.record;
  record.state = TableState::streaming;
  record.reason.clear();
  record.fix.clear();
  ++record.copies;
  record.rows_copied = table.job->rows();
  record.copied_at = position;
  record.definition = table.schema->definition();
  record.resyncs_served = record.resyncs_requested;
  table.job->publish(record);
  return record;
}

/// With those that the target has under another name or rule, or not at all.
std::vector<std::uint32_t> doubted_columns(const Table& table) {
  const std::string& definition = table.record.definition;
  const Schema held = definition.empty() ? Schema() : Schema::parse(table.record.name, definition);
  std::vector<std::uint32_t> doubted = table.doubted;
  for (const Column& column : table.schema->columns) {
    const Column* was = find_column(held.columns, column.id);
    if (was == nullptr || was->name != column.name || was->treatment != column.treatment)
      doubted.push_back(column.id);
  }
  return doubted;
}

std::string dated(std::string_view text) {
  return std::format("{:%FT%TZ} {}",
                     std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()), text);
}

}  // namespace

int Setback::count() {
  if (Clock::now() - std::exchange(last, Clock::now()) > 1h) failures = 0;
  return ++failures;
}

bool TableSet::LargestFirst::operator()(const Table* one, const Table* other) const {
  return std::tie(other->estimated_bytes, one->record.name) <
         std::tie(one->estimated_bytes, other->record.name);
}

TableSet::TableSet(RunContext& context, std::vector<TableRecord> stored, Setbacks& setbacks)
    : context_(context), setbacks_(setbacks) {
  for (TableRecord& record : stored) {
    Table& table = tables_[record.name];
    table.record = std::move(record);
    show(table);
    if (const std::optional<Finding> found = context_.writer.tampering(table.record.name)) {
      table.is_held = true;
      transition(table, {.state = TableState::blocked, .reason = found->cause, .fix = found->fix});
    }
    if (table.record.state != TableState::streaming) continue;
    const std::string why = table.record.resyncs_requested > table.record.resyncs_served
                                ? "a resync was requested"
                                : context_.writer.lost_reason(table.record.name);
    if (!why.empty()) transition(table, copy_again(table.record.name, why));
  }
}

Table* TableSet::find(SchemaNumber schema) const {
  const auto found = by_schema_.find(schema);
  return found == by_schema_.end() ? nullptr : found->second;
}

bool TableSet::would_alter(const std::vector<SourceTable>& reading) const {
  return std::ranges::any_of(reading, [&](const SourceTable& entry) {
    const auto found = tables_.find(entry.schema->name);
    return found != tables_.end() && (is_altered(found->second, entry) || !entry.departed.empty());
  });
}

void TableSet::adopt(std::vector<SourceTable> reading, Position position,
                     const std::function<void()>& commit) {
  by_schema_.clear();
  bool has_written = false;
  for (const SourceTable& entry : reading) {
    Table& table = tables_[entry.schema->name];
    table.record.name = entry.schema->name;
    by_schema_[entry.schema->number] = &table;
    adopt_one(table, entry, position);
  }
  for (SourceTable& entry : reading) {
    Table& table = tables_.at(entry.schema->name);
    has_written = adopt_partitions(table, entry, position) || has_written;
    // Only now, as `alter` stores the record at once.
    if (table.record.lineage != entry.lineage) changed_.insert(&table);
    table.record.lineage = std::move(entry.lineage);
  }
  // With no later change, so that it does no harm to repeat it after a crash.
  if (has_written) commit();
  for (Table& table : tables_ | std::views::values) {
    if (table.schema && find(table.schema->number) != nullptr) continue;
    table.is_capturable = false;
    partial_.erase(&table);
    if (const auto next = on_reading(table.record, nullptr)) transition(table, *next);
    if (table.record.resyncs_served < table.record.resyncs_requested) set_state(table, table.record.state);
    // It can come back with the schema that it had.
    table.schema.reset();
  }
  has_reading_ = true;
}

void TableSet::adopt_one(Table& table, const SourceTable& reading, Position position) {
  auto waiting = waiting_.extract(&table);
  table.estimated_bytes = reading.estimated_bytes;
  waiting_.insert(std::move(waiting));
  table.has_history = reading.has_history;
  table.doubted = reading.doubted;
  const bool has_new_shape = is_altered(table, reading);
  if (table.schema != reading.schema) {
    if (table.is_owed) realign_history(table, reading);
    const std::optional<Transition> next = on_reading(table.record, &reading);
    table.schema = reading.schema;
    table.is_capturable = !reading.problem;
    if (next && !table.is_held) transition(table, *next);
  }
  if (has_new_shape && table.record.state == TableState::streaming) {
    // A checkpoint that a copy has held back lies before DDL that the other tables have had.
    if (context_.settings.keeps_history && context_.source.gives_past_schemas() &&
        position < table.record.copied_at) {
      ahead_.insert(&table);
    } else {
      alter(table, position);
    }
  }

  const auto setback = setbacks_.find(table.record.name);
  if (setback == setbacks_.end() || !table.is_capturable || table.is_held) return;
  // DDL that the catalog now shows, such as a new enum label, explains the failure.
  const std::optional<Error> error = std::exchange(setback->second.apply_error, std::nullopt);
  if (error && reading.discontinuity.empty() && !has_new_shape) {
    if (table.schema->may_lack_rows) {
      throw Error(
          ErrorKind::needs_operator,
          std::format("{} The run stops, since a new copy would lack the rows so far.", error->what()),
          error->fix());
    }
    transition(table, on_apply_failure(*error, setback->second.count(), context_.once));
  }
}

void TableSet::realign_history(Table& table, const SourceTable& reading) {
  // Read again, the changes come in the present schema, unless the source would go through the same ones.
  if (table.job && context_.source.gives_past_schemas())
    table.history = std::exchange(table.job, nullptr)->cancel();
  if (!table.history || !context_.source.gives_past_schemas()) throw rewind(table, "It was altered again.");
  const std::unique_ptr<ChangeSpool> history =
      std::exchange(table.history, std::make_unique<ChangeSpool>(context_.budget));
  Realignment realignment(*table.schema, *reading.schema);
  if (!reading.discontinuity.empty() || !realignment.keeps_key()) {
    warn_of_lacking_history(
        table, "its key has changed since or another table has its name. The new copy stands for them.");
    return;
  }
  history->drain([&](const Commit& commit, const Change& change, std::string_view /*record*/) {
    table.history->add(commit, realignment.record_of(change));
  });
}

bool TableSet::adopt_partitions(Table& table, const SourceTable& reading, Position position) {
  const TableName& name = table.record.name;
  if (std::tie(table.whole_from, table.hindrance) != std::tie(reading.whole_from, reading.hindrance)) {
    table.whole_from = reading.whole_from;
    table.hindrance = reading.hindrance;
    partial_.insert(&table);
    show(table);
  }
  const bool is_streaming = table.record.state == TableState::streaming;
  const bool erases = !reading.departed.empty();
  if (erases && (table.job || (is_streaming && !Bounds::parse(reading.departed).can_test(*table.schema)))) {
    transition(table, copy_again(name, table.job ? "a partition left it during its copy"
                                                 : "a partition left it whose bounds source.columns hides"));
    return false;
  }
  if (!is_streaming || reading.news.empty()) return false;
  const std::string news = std::format("{} was changed in place: {}.", name.text(), reading.news);
  log::info(news, {.table = name.text()});
  table.record.last_change = dated(news);
  set_state(table, table.record.state);
  if (!erases) return false;

  // A lake's table can be ahead of the checkpoint.
  const Commit commit{.position = std::max(position, table.record.copied_at), .time_us = now_ms() * 1000};
  std::string records;
  append_record(records, Change::transaction(commit, {}));
  append_record(records, {.op = Op::erase, .schema = table.schema->number, .after = reading.departed});
  context_.writer.write(std::array{TableRun{.schema = table.schema, .records = records}});
  return true;
}

bool TableSet::keeps_history(const Table& table) const {
  return context_.settings.keeps_history && table.has_history && table.record.copies > 0 &&
         table.record.state < TableState::streaming;
}

void TableSet::keep(Table& table, const Commit& commit, std::string_view record) {
  table.is_owed = table.is_owed || keeps_history(table);
  if (table.job) return table.job->keep(commit, record);
  if (!table.is_owed) return;
  if (!table.history) table.history = std::make_unique<ChangeSpool>(context_.budget);
  table.history->add(commit, record);
}

void TableSet::pass(Position position) {
  for (const Table* table : copying_) table->job->pass(position);
}

bool TableSet::holds_log() const {
  return context_.settings.keeps_history &&
         (std::ranges::any_of(waiting_, &Table::is_owed) || std::ranges::any_of(copying_, &Table::is_owed));
}

void TableSet::alter_overtaken(Position next, const std::function<void()>& commit) {
  std::erase_if(ahead_, [&](Table* table) {
    const TableRecord& record = table->record;
    if (next <= record.copied_at) return false;
    if (record.state == TableState::streaming && record.definition != table->schema->definition()) {
      commit();
      alter(*table, record.copied_at);
    }
    return true;
  });
}

void TableSet::alter(Table& table, Position position) {
  const TableName& name = table.record.name;
  const SchemaChange change(std::make_shared<const Schema>(Schema::parse(name, table.record.definition)),
                            table.schema);
  const std::string news = std::format("{} was changed in place: {}.", name.text(), change.summary);
  TableRecord record = table.record;
  record.definition = table.schema->definition();
  record.copied_at = std::max(record.copied_at, position);
  record.last_change = dated(news);
  const std::string why = change.obstacle.empty() ? context_.writer.alter(change, record) : change.obstacle;
  if (!why.empty()) return transition(table, copy_again(name, why));
  crash_point(Step::table_altered);
  table.record = std::move(record);
  show(table);
  log::info(news, {.table = name.text()});
}

void TableSet::take_requests(std::span<const TableRecord> requests) {
  for (const TableRecord& request : requests) {
    const auto found = tables_.find(request.name);
    // A request comes again until it is served.
    if (!has_reading_ || found == tables_.end()) continue;
    Table& table = found->second;
    if (request.resyncs_requested <= table.record.resyncs_requested) continue;
    table.record.resyncs_requested = request.resyncs_requested;
    if (table.is_capturable) {
      table.is_held = false;
      transition(table, copy_again(request.name, "a resync was requested"));
    } else {
      set_state(table, table.record.state);
    }
  }
}

void TableSet::transition(Table& table, const Transition& transition) {
  if (transition.state == TableState::blocked && context_.settings.keeps_history &&
      (table.record.state == TableState::streaming || keeps_history(table))) {
    throw Error(ErrorKind::needs_operator,
                transition.reason + " The run stops, since going on would lose the table's history.",
                transition.fix);
  }
  if (!transition.copy_after) {
    if (keeps_history(table)) warn_of_lacking_history(table, "it went before that was made.");
    table.history.reset();
    table.is_owed = false;
  } else if (table.job && table.is_owed) {
    table.history = table.job->cancel();
    if (!table.history) throw rewind(table, transition.reason);
  }
  table.job.reset();
  copying_.erase(&table);
  waiting_.erase(&table);
  if (transition.copy_after) {
    table.copy_at = Clock::now() + *transition.copy_after;
    waiting_.insert(&table);
  }
  if (!transition.reason.empty() && transition.reason != table.record.reason) {
    const auto write = transition.state == TableState::blocked ? log::error : log::warning;
    write(transition.reason, {.table = table.record.name.text(), .fix = transition.fix});
  }
  if (table.record.state == TableState::streaming && transition.state == TableState::pending)
    table.record.last_change = dated(transition.reason);
  // Its history has a gap.
  if (table.record.state == TableState::dropped && context_.settings.keeps_history)
    table.record.definition.clear();
  table.record.reason = transition.reason;
  table.record.fix = transition.fix;
  set_state(table, transition.state);
}

void TableSet::set_state(Table& table, TableState state) {
  table.record.state = state;
  // Whoever waits for a resync has the answer.
  if (state == TableState::blocked || state == TableState::dropped) {
    table.record.resyncs_served = table.record.resyncs_requested;
  }
  changed_.insert(&table);
  show(table);
}

void TableSet::note_progress(Table& table, TableState state) {
  table.record.state = state;
  progressed_.try_emplace(&table, Clock::now() + kProgressDelay);
  show(table);
}

void TableSet::show(Table& table) {
  TableStatus shown = TableStatus::of(table.record);
  if (table.job) shown.rows_copied = table.job->rows();
  if (shown.state == TableState::streaming && partial_.contains(&table)) {
    const Finding why = table.hindrance.value_or(Finding{.cause = "A new partition is being loaded."});
    shown.state = TableState::catching_up;
    shown.reason = why.cause;
    shown.fix = why.fix;
  }
  context_.monitor.update([&](Status& status) { status.show(table.record.name, std::move(shown)); });
}

bool TableSet::has_changed() const {
  return !changed_.empty() ||
         std::ranges::any_of(progressed_ | std::views::values, [](auto due) { return due <= Clock::now(); });
}

std::vector<TableRecord> TableSet::take_changed() {
  changed_.insert_range(std::exchange(progressed_, {}) | std::views::keys);
  return std::exchange(changed_, {}) | std::views::transform(&Table::record) | std::ranges::to<std::vector>();
}

bool TableSet::has_changed_copy() const {
  return std::ranges::any_of(changed_, [](const Table* table) { return table->record.copies > 0; });
}

bool TableSet::has_due_copy(Position position) const {
  return next_to_copy() != nullptr ||
         std::ranges::any_of(partial_, [&](const Table* table) { return table->whole_from <= position; }) ||
         std::ranges::any_of(copying_, [&](const Table* table) { return table->job->is_due(position); });
}

void TableSet::tend_copies(Position position) {
  for (Table* table : std::vector(partial_.begin(), partial_.end())) {
    if (table->whole_from > position) continue;
    partial_.erase(table);
    show(*table);
  }
  std::vector<Table*> due;
  for (Table* table : copying_) {
    if (table->job->is_due(position)) {
      due.push_back(table);
    } else if (table->job->phase() != CopyJob::Phase::loading && table->record.state == TableState::copying) {
      note_progress(*table, TableState::catching_up);
    }
  }
  finish_copies(due, position);
  while (Table* table = next_to_copy()) {
    waiting_.erase(table);
    copying_.insert(table);
    if (!table->history && keeps_history(*table))
      table->history = std::make_unique<ChangeSpool>(context_.budget);
    OwedHistory owed{.changes = std::move(table->history)};
    if (owed.changes) owed.doubted = doubted_columns(*table);
    table->job = std::make_unique<CopyJob>(context_, table->schema, position, std::move(owed));
    note_progress(*table, TableState::copying);
  }
}

void TableSet::finish_copies(std::span<Table* const> due, Position position) {
  std::vector<std::expected<TableRecord, Error>> outcomes(due.size());
  side_by_side(due.size(), due.size(), [&](std::size_t at) {
    try {
      outcomes[at] = publish(*due[at], position);
    } catch (const Error& error) {
      outcomes[at] = std::unexpected(error);
    }
  });
  for (const auto& [table, outcome] : std::views::zip(due, outcomes)) {
    if (outcome) finish_copy(*table, std::move(*outcome));
  }
  // If a commit went through unseen, the next one stores that the table is not streaming after all.
  for (const auto& [table, outcome] : std::views::zip(due, outcomes)) {
    if (!outcome)
      transition(*table,
                 on_copy_failure(outcome.error(), setbacks_[table->record.name].count(), context_.once));
  }
}

void TableSet::finish_copy(Table& table, TableRecord record) {
  table.job.reset();
  table.is_owed = false;
  copying_.erase(&table);
  progressed_.erase(&table);
  table.record = std::move(record);
  show(table);
  log::info(std::format("Copied {} rows of {}, which now streams.", table.record.rows_copied,
                        table.record.name.text()),
            {.table = table.record.name.text()});
}

bool TableSet::needs_other_table(const Table& table) const {
  return std::ranges::any_of(table.schema->user_types, [&](const UserType& type) {
    const auto other = tables_.find(type.row_of);
    return other != tables_.end() && other->second.record.state < TableState::streaming;
  });
}

Table* TableSet::next_to_copy() const {
  const std::size_t workers = context_.settings.snapshot_workers;
  if (!has_reading_ || waiting_.empty() || copying_.size() >= workers || context_.busy_workers >= workers)
    return nullptr;
  const auto due = std::ranges::find_if(waiting_, [this, now = Clock::now()](const Table* table) {
    return table->copy_at <= now && !needs_other_table(*table);
  });
  if (due == waiting_.end()) return nullptr;
  const std::size_t busy = context_.busy_workers;
  return busy == 0 || busy + context_.writer.workers_per_loader(*(*due)->schema) <= workers ? *due : nullptr;
}

bool TableSet::is_settled() const {
  return has_reading_ && copying_.empty() && waiting_.empty() &&
         std::ranges::all_of(partial_, [](const Table* table) { return table->hindrance.has_value(); });
}

std::vector<TableRecord> TableSet::left_behind() const {
  std::vector<TableRecord> records;
  for (const Table& table : tables_ | std::views::values) {
    if (table.record.state == TableState::blocked) records.push_back(table.record);
    if (table.record.state == TableState::streaming && table.hindrance)
      records.push_back(
          {.name = table.record.name, .reason = table.hindrance->cause, .fix = table.hindrance->fix});
  }
  return records;
}

}  // namespace tc
