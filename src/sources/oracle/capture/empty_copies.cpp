#include "sources/oracle/capture/empty_copies.h"

#include <format>
#include <ranges>

#include "connector/schema_change.h"

namespace tc::oracle {
namespace {

/// The longest wait while no copy is published.
constexpr Duration kCopyPatience = 20s;

}  // namespace

class EmptyCopies::EmptySnapshot final : public Snapshot {
 public:
  EmptySnapshot(EmptyCopies& copies, TableName name, Position at)
      : copies_(copies), name_(std::move(name)), at_(at) {}

  [[nodiscard]] std::size_t parts() const override { return 1; }
  void read(std::size_t /*part*/, bool /*native*/, const RowSink& /*sink*/) override {}
  void release() override {}
  [[nodiscard]] bool holds(const Commit& commit) const override { return commit.position <= at_; }
  [[nodiscard]] Position whole_from() const override { return at_; }

  void published() override {
    const std::scoped_lock lock(copies_.mutex_);
    const auto found = copies_.tables_.find(name_);
    if (found != copies_.tables_.end() && found->second.empty_since == at_) found->second.is_streaming = true;
    copies_.last_published_ = Clock::now();
    copies_.is_published_.notify_all();
  }

 private:
  EmptyCopies& copies_;
  TableName name_;
  Position at_;
};

EmptyCopies::EmptyCopies(const Catalog& catalog, FileMemory memory, const PipelineState& state,
                         std::stop_token stop)
    : catalog_(catalog), stop_(std::move(stop)) {
  std::map<TableName, const TableRecord*> records;
  for (const TableRecord& record : state.tables) records[record.name] = &record;
  for (const TablePtr& table : catalog.tables() | std::views::values) {
    State& known = tables_[table->name()] = {.object = table->object};
    if (memory.empty_tables.contains(table->object) && !catalog.problem(*table)) {
      known.empty_since = state.checkpoint.position;
      empty_.insert(table->object);
    }
    const TableRecord* record = records[table->name()];
    known.is_streaming = record != nullptr && record->state == TableState::streaming &&
                         record->resyncs_served >= record->resyncs_requested &&
                         table->is_same_object(record->lineage) &&
                         Schema::parse(record->name, record->definition).key == table->schema->key;
  }
  memory.empty_tables = {empty_.begin(), empty_.end()};
  versions_[0] = std::move(memory);
}

void EmptyCopies::before_change(const Table& table, LogSink& sink) {
  if (!empty_.contains(table.object)) return;
  sink.pause(/*caught_up=*/false);
  std::unique_lock lock(mutex_);
  State& state = tables_.at(table.name());
  for (last_published_ = Clock::now(); !state.is_streaming;) {
    is_published_.wait_until(lock, stop_, last_published_ + kCopyPatience,
                             [&] { return state.is_streaming; });
    if (stop_.stop_requested()) throw Stopped();
    if (state.is_streaming || Clock::now() < last_published_ + kCopyPatience) continue;
    throw Error(ErrorKind::transient,
                std::format("The target does not have {} yet, and its changes could not be read again later.",
                            table.name().text()),
                "Mend what `twincommit status` says of that table, or leave it out with source.exclude.");
  }
  state.empty_since.reset();
  empty_.erase(table.object);
  is_stale_ = true;
}

void EmptyCopies::on_emptied(const Table& table, Position commit) {
  const std::scoped_lock lock(mutex_);
  for (State& state : tables_ | std::views::values) {
    if (state.object != table.object || state.empty_since) continue;
    state.empty_since = commit;
    empty_.insert(table.object);
    is_stale_ = true;
  }
}

void EmptyCopies::on_doubt(const Table& table, const std::string& why) {
  const std::scoped_lock lock(mutex_);
  for (State& state : tables_ | std::views::values) {
    if (state.object == table.object) state = {.object = table.object, .doubt = why};
  }
  is_stale_ = empty_.erase(table.object) > 0 || is_stale_;
}

void EmptyCopies::on_dictionary_change(std::span<const TableChange> changes) {
  const std::scoped_lock lock(mutex_);
  is_stale_ = has_new_dictionary_ = true;
  std::map<ObjectId, State> states;
  for (const TableChange& change : changes) {
    if (!change.before) continue;
    if (auto known = tables_.extract(change.before->name()))
      states[change.before->object] = std::move(known.mapped());
    empty_.erase(change.before->object);
  }
  for (const auto& [before, after, is_created] : changes) {
    if (!after) continue;
    State& state = tables_[after->name()] = std::move(states[after->object]);
    state.object = after->object;
    if (catalog_.problem(*after)) state = {.object = after->object};
    if (state.empty_since) empty_.insert(after->object);
    if (!before || before->name() != after->name() ||
        !SchemaChange(before->schema, after->schema).obstacle.empty())
      state.is_streaming = false;
  }
}

void EmptyCopies::on_unknown_loads(const std::set<ObjectId>& data_objects) {
  new_loads_ = data_objects;
  is_stale_ = true;
}

std::uint64_t EmptyCopies::version() {
  if (!std::exchange(is_stale_, false)) return version_;
  const std::scoped_lock lock(mutex_);
  FileMemory memory = versions_.at(version_);
  memory.empty_tables = {empty_.begin(), empty_.end()};
  if (std::exchange(has_new_dictionary_, false)) memory.differences = catalog_.differences();
  if (new_loads_ && memory.unknown_loads) memory.unknown_loads = std::exchange(new_loads_, std::nullopt);
  if (memory != versions_.at(version_)) versions_[++version_] = std::move(memory);
  return version_;
}

FileMemory EmptyCopies::memory_of(std::uint64_t version) {
  const std::scoped_lock lock(mutex_);
  versions_.erase(versions_.begin(), versions_.lower_bound(version));
  return versions_.at(version);
}

std::unique_ptr<Snapshot> EmptyCopies::snapshot(const Schema& schema) {
  const std::scoped_lock lock(mutex_);
  const auto found = tables_.find(schema.name);
  if (found == tables_.end()) throw altered_at_copy(schema);
  State& state = found->second;
  state.is_streaming = false;
  if (state.empty_since) return std::make_unique<EmptySnapshot>(*this, schema.name, *state.empty_since);
  throw Error(ErrorKind::needs_operator,
              std::format("Cannot copy {}: redo logs hold its changes, and not its rows.{}{}",
                          schema.name.text(), state.doubt.empty() ? "" : " ", state.doubt),
              "Read from source.url, which can copy tables, or leave it out with source.exclude. If the logs "
              "tell all "
              "that became of it, `twincommit resync --all` applies them again from the first.");
}

}  // namespace tc::oracle
