#include "targets/lake/writer.h"

#include <format>
#include <future>
#include <ranges>

#include "connector/change_run.h"
#include "io/spool.h"
#include "targets/lake/changes.h"
#include "targets/lake/copy.h"
#include "targets/lake/placement.h"
#include "targets/lake/state.h"

// Changes are spooled until the commit. Then a few tables at a time are encoded and committed, each with its
// own position, and the pipeline's checkpoint comes last. So memory does not grow with the number of tables.

namespace tc::lake {
namespace {

constexpr std::size_t kSpoolMemoryBytes = 64 * kMiB;
/// Reduced and looked up together.
constexpr std::size_t kChunkBytes = 12 * kMiB;
constexpr std::size_t kTablesAtOnce = 3;
constexpr std::size_t kLogsReadAtOnce = 8;

/// Calls `work` for each number below `count`. The first failure ends it.
void side_by_side(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto worker = [&] {
    try {
      for (std::size_t at = next++; at < count; at = next++) work(at);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min(threads, count))
    others.push_back(std::async(std::launch::async, worker));
  worker();
  for (std::future<void>& other : others) other.get();
}

class LakeWriter final : public Writer {
 public:
  LakeWriter(const Options& options, std::unique_ptr<Lease> lease, const std::stop_token& stop)
      : options_(options),
        stop_(stop),
        lease_(std::move(lease)),
        store_(options.open_store(stop)),
        requests_(*store_, options),
        budget_{.limit_bytes = kSpoolMemoryBytes, .directory = options.spill_dir} {}

  std::vector<TableRecord> renew() override {
    if (!renewal_.due()) return {};
    lease_->renew();
    return requests_.waiting();
  }

  PipelineState open() override {
    cache_ = std::make_unique<CacheFolder>(options_.spill_dir, store_->url(options_.state_folder()));
    state_ = std::make_unique<LakeState>(*store_, options_);
    if (!state_->exists()) {
      state_->pipeline = std::stoll(unique_name().substr(0, 15), nullptr, 16) + 1;
      state_->layout = options_.layout();
    }
    if (state_->layout != options_.layout()) {
      throw Error(ErrorKind::needs_operator,
                  std::format("The pipeline was started with {}, which cannot be changed.", state_->layout),
                  "Restore those settings, or drop the pipeline and start another in a new folder.");
    }
    if (state_->epoch > lease_->epoch()) throw overtaken("the pipeline's state");
    state_->epoch = lease_->epoch();
    state_->save({});
    PipelineState state = state_->pipeline_state();
    open_tables(state.tables);
    return state;
  }

  void forget_positions() override {
    ++state_->era;
    state_->checkpoint = {};
  }

  std::string lost_reason(const TableName& name) override {
    const TableLog& log = *tables_.at(name).log;
    const Stamp stamp = log.stamp().value_or(Stamp());
    if (stamp.pipeline != state_->pipeline) return "its copy is gone from the lake";
    if (stamp.era != state_->era) return "an earlier copy was cut short";
    const bool is_behind = stamp.position < state_->positions[name] || log.is_restored();
    if (is_behind || log.is_spoiled(options_.mode)) {
      throw Error(ErrorKind::needs_operator,
                  std::format("{} {}.", store_->url(options_.table_folder(name)),
                              is_behind ? "was rolled back" : "has had its rows changed by another writer"),
                  std::format("Run `twincommit resync {}` to copy it again.", name.text()));
    }
    return {};
  }

  void write(const SchemaPtr& schema, std::string_view records) override {
    Table& table = tables_.at(schema->name);
    if (!table.changes) {
      table.changes = std::make_unique<Spool>(budget_);
      written_.push_back(schema->name);
    }
    table.schema = schema;
    for_each_record(
        records, [&](const Change& /*change*/, std::string_view record) { table.changes->append({record}); });
  }

  void commit(const Checkpoint& checkpoint, std::span<const TableRecord> changed) override {
    std::vector<TableName> names = std::exchange(written_, {});
    std::ranges::sort(names, std::greater(),
                      [&](const TableName& name) { return tables_.at(name).changes->size(); });
    side_by_side(names.size(), kTablesAtOnce,
                 [&](std::size_t at) { commit_table(tables_.at(names[at]), checkpoint.position); });
    for (const TableName& name : names) state_->positions[name] = checkpoint.position;
    state_->checkpoint = checkpoint;
    save(changed, std::move(names));
  }

  std::unique_ptr<Copy> begin_copy(const SchemaPtr& schema, std::size_t /*parts*/, Position after,
                                   std::stop_token /*stop*/) override {
    claim_folder(schema->name);
    return lake::begin_copy(context(), schema, stamp(after),
                            [this](std::unique_ptr<TableLog> log, const TableRecord& record) {
                              tables_[record.name].log = std::move(log);
                              state_->positions[record.name] = record.copied_at;
                              save({&record, 1}, {});
                            });
  }

  std::uint64_t take_rescued_count() override { return rescued_values_.exchange(0); }

  void drop() override {
    LakeState(*store_, options_).remove();
    cache_.reset();
    CacheFolder(options_.spill_dir, store_->url(options_.state_folder())).remove();
  }

 private:
  struct Table {
    std::unique_ptr<TableLog> log;
    SchemaPtr schema;
    std::unique_ptr<Spool> changes;
  };

  LakeContext context() {
    return {.options = options_, .store = *store_, .cache = *cache_, .rescued_values = rescued_values_};
  }

  [[nodiscard]] Stamp stamp(Position position) const {
    return {.pipeline = state_->pipeline, .epoch = state_->epoch, .era = state_->era, .position = position};
  }

  void claim_folder(const TableName& name) {
    const std::scoped_lock lock(folders_mutex_);
    const TableName& holder = folders_.try_emplace(options_.table_folder(name), name).first->second;
    if (holder == name) return;
    const Finding finding = shared_folder(holder, name);
    throw TableError(name, finding.cause, finding.fix);
  }

  void open_tables(std::vector<TableRecord>& records) {
    std::vector<std::pair<TableRecord*, Table*>> streaming;
    for (TableRecord& record : records) {
      if (record.copies > 0) claim_folder(record.name);
      const bool is_kept =
          record.state == TableState::streaming && record.resyncs_requested <= record.resyncs_served;
      if (is_kept) streaming.emplace_back(&record, &tables_[record.name]);
    }
    side_by_side(streaming.size(), kLogsReadAtOnce, [&](std::size_t at) {
      const auto [record, table] = streaming[at];
      table->log = open_log(*store_, options_, record->name);
      const Stamp last = table->log->stamp().value_or(Stamp());
      if (last.pipeline != state_->pipeline) return;
      if (last.epoch > state_->epoch) throw overtaken(record->name.text());
      if (lease_->follows_silent_owner()) table->log->fence(state_->epoch);
      table->log->begin(stamp({}));
      // What it has beyond the checkpoint comes again, and is passed over.
      if (last.era == state_->era) record->copied_at = std::max(record->copied_at, last.position);
    });
  }

  void commit_table(Table& table, Position position) {
    const TableName& name = table.schema->name;
    TableLog& log = *table.log;
    log.begin(stamp(position));
    if (const std::string obstacle = log.obstacle(); !obstacle.empty()) {
      throw TableError(name, std::format("Cannot write {} any more: {}", name.text(), obstacle),
                       "Undo that change to the table.");
    }
    if (log.is_spoiled(options_.mode)) {
      throw Error(ErrorKind::transient,
                  std::format("Another writer has changed the rows of {} in the lake.", name.text()),
                  "Let nothing else change them.");
    }
    Draft draft(context(), log, table.schema, stamp(position), /*replaces=*/false);
    ChangeRun run;
    Commit commit;
    std::exchange(table.changes, nullptr)->drain([&](std::string_view records) {
      if (stop_.stop_requested()) throw Stopped();
      for_each_record(records, [&](const Change& change, std::string_view record) {
        if (change.op == Op::transaction) {
          commit = change.commit();
        } else {
          run.add(commit, record);
        }
      });
      if (run.records().size() < kChunkBytes) return;
      apply_changes(draft, run.records());
      run.clear();
    });
    apply_changes(draft, run.records());
    draft.commit(position);
  }

  void save(std::span<const TableRecord> changed, std::vector<TableName> names) {
    bool has_served = false;
    for (const TableRecord& record : changed) {
      TableRecord& stored = state_->records[record.name];
      has_served = has_served || record.resyncs_served > stored.resyncs_served;
      stored = record;
      names.push_back(record.name);
    }
    state_->save(names);
    if (has_served) requests_.remove_served(state_->records);
  }

  const Options& options_;
  std::stop_token stop_;
  std::unique_ptr<Lease> lease_;
  Interval renewal_{1500ms};
  std::unique_ptr<ObjectStore> store_;
  Requests requests_;
  std::unique_ptr<CacheFolder> cache_;
  std::unique_ptr<LakeState> state_;
  SpoolBudget budget_;
  std::map<TableName, Table> tables_;
  std::vector<TableName> written_;
  std::atomic<std::uint64_t> rescued_values_ = 0;
  std::mutex folders_mutex_;
  std::map<std::string, TableName> folders_;
};

}  // namespace

std::unique_ptr<Writer> make_writer(const Options& options, std::unique_ptr<Lease> lease,
                                    const std::stop_token& stop) {
  return std::make_unique<LakeWriter>(options, std::move(lease), stop);
}

}  // namespace tc::lake
