#include "targets/lake/writer.h"

#include <format>
#include <ranges>

#include "io/crash_point.h"
#include "io/permits.h"
#include "io/side_by_side.h"
#include "io/spool.h"
#include "targets/lake/changes.h"
#include "targets/lake/copy.h"
#include "targets/lake/iceberg/folder.h"
#include "targets/lake/ids.h"
#include "targets/lake/maintenance/maintainer.h"
#include "targets/lake/placement.h"
#include "targets/lake/requests.h"
#include "targets/lake/reshape.h"
#include "targets/lake/restate.h"
#include "targets/lake/state.h"
#include "targets/lake/table_batch.h"

// Changes are spooled. A few tables at a time are encoded and committed, each with its own position, and the
// pipeline's checkpoint comes last. So memory does not grow with the number of tables.

namespace tc::lake {
namespace {

/// Stored as a table's reason, so part of the state format.
constexpr std::string_view kChangeUnderWay = "A schema change is under way.";
constexpr std::size_t kSpoolMemoryBytes = 64 * kMiB;
/// Small commits mostly wait for the store.
constexpr std::size_t kTablesAtOnce = 16;
/// Of those, the ones that read data files, or are not small.
constexpr std::size_t kHeavyTablesAtOnce = 3;
constexpr std::uint64_t kLightBytes = 256 * kKiB;
/// Each column of a file that is being written takes up to 100 KiB. This is over all tables of a commit.
constexpr std::size_t kColumnsAtOnce = 2000;
constexpr std::size_t kColumnsOfACopyWorker = 500;

std::size_t width_of(const Schema& schema) { return std::min(schema.columns.size(), kColumnsAtOnce); }

bool is_light(const TableBatch& batch, const TableLog& log) {
  std::uint64_t rows = 0;
  for (const DataFile& file : log.files() | std::views::values) rows += file.rows;
  // The deleted rows and a search of the index each take up to a bit for each row.
  return batch.bytes() <= kLightBytes && rows / 8 <= 4 * kLightBytes && !log.next_commit_is_large();
}

/// Else it is to be copied, or gone from the source.
bool is_kept(const TableRecord& record) {
  const bool is_in_use = record.state == TableState::streaming || record.state == TableState::blocked;
  return record.copies > 0 && is_in_use && record.resyncs_requested <= record.resyncs_served;
}

class LakeWriter final : public Writer {
 public:
  LakeWriter(const Options& options, std::unique_ptr<Lease> lease, const std::stop_token& stop)
      : options_(options),
        stop_(stop),
        lease_(std::move(lease)),
        site_(options, stop, /*is_owner=*/true),
        store_(site_.store()),
        requests_(store_, options),
        budget_{.limit_bytes = kSpoolMemoryBytes, .directory = options.spill_dir},
        claims_(options),
        maintainer_(store_, options, tables_, lease_->epoch(), stop) {}

  std::vector<TableRecord> renew() override {
    if (!renewal_.due()) return {};
    lease_->renew();
    return requests_.waiting();
  }

  bool is_new() override { return !LakeState::is_stored(store_, options_); }

  PipelineState open() override {
    cache_ = std::make_unique<CacheFolder>(options_.spill_dir, store_.url(options_.state_folder()));
    state_ = std::make_unique<LakeState>(store_, options_);
    if (!state_->exists()) {
      state_->pipeline = new_number();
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
    const std::shared_ptr<OpenTable> table = tables_.find(name);
    if (!table->log) return "its copy is gone from the lake";
    const Stamp last = table->log->stamp().value_or(Stamp());
    if (last.era == state_->era && last.generation == state_->generations.at(name)) return {};
    return "an earlier copy was cut short, or the lake was restored in part";
  }

  std::optional<Finding> tampering(const TableName& name) override { return tables_.find(name)->tampering; }

  void write(std::span<const TableRun> runs) override {
    for (const auto& [schema, records] : runs) {
      TableBatch& batch =
          batches_
              .try_emplace(schema->name, schema, budget_, std::bind_front(&LakeWriter::apply, this), stop_)
              .first->second;
      batch.add(records);
      // One that is started keeps its permits until the commit, so none may have to wait for them.
      const bool has_room =
          started_ < kHeavyTablesAtOnce && started_columns_ + width_of(*schema) <= kColumnsAtOnce;
      if (!options_.encodes_ahead || !has_room || batch.is_started() || !batch.is_pouring_in()) continue;
      const std::shared_ptr<OpenTable> table = tables_.find(schema->name);
      if (Turn turn = table->is_awaited ? nullptr : try_take_turn(table)) {
        ++started_;
        started_columns_ += width_of(*schema);
        batch.start(std::move(turn));
      }
    }
  }

  void commit(const Checkpoint& checkpoint, std::span<const TableRecord> changed) override {
    std::map<TableName, TableBatch> batches = std::exchange(batches_, {});
    started_ = started_columns_ = 0;
    // A table that stopped streaming within the batch lacks the rest of it. Were it stamped with the
    // checkpoint, a crash before its record is saved would have that passed over.
    for (auto& [name, batch] : batches) {
      const auto record = std::ranges::find(changed, name, &TableRecord::name);
      const bool streams = record == changed.end() || record->state == TableState::streaming;
      batch.close(streams ? checkpoint.position : Position());
    }
    auto names = batches | std::views::keys | std::ranges::to<std::vector>();
    std::ranges::sort(names, std::greater(), [&](const TableName& name) {
      return std::pair(batches.at(name).is_started(), batches.at(name).bytes());
    });
    side_by_side(names.size(), kTablesAtOnce, [&](std::size_t at) { batches.at(names[at]).finish(); });
    for (const TableName& name : names) state_->positions[name] = batches.at(name).position();
    state_->checkpoint = checkpoint;
    save(changed, std::move(names));
  }

  std::string alter(const SchemaChange& change, const TableRecord& record) override {
    // The table commits first, so after a crash it would not be known which shape it has.
    TableRecord unsure = record;
    unsure.state = TableState::pending;
    unsure.definition.clear();
    unsure.reason = std::format("{} is copied again: a schema change was cut short.", record.name.text());
    if (change.to->may_lack_rows) {
      if (cut_short_.erase(record.name) > 0 && has_shape_after(change)) {
        save({&record, 1}, {});
        return {};
      }
      // It cannot be copied again, but its source gives the same change at the next start.
      unsure = record;
      unsure.definition = change.from->definition();
      unsure.reason = kChangeUnderWay;
    }
    std::string obstacle;
    std::int64_t generation = 0;
    try {
      with_table(change.from, [&](TableLog& log) {
        const auto on_ready = [&] {
          save({&unsure, 1}, {});
          crash_point(Step::alteration_begun);
        };
        obstacle = reshape(store_, options_, log, change, state_->epoch, on_ready, stop_);
        if (!obstacle.empty() && options_.format == Format::parquet) {
          obstacle =
              restate(context(), log, change, stamp(log.restamped(state_->epoch).position), on_ready, stop_);
        }
        generation = log.restamped(state_->epoch).generation;
      });
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::transient || options_.mode == Mode::append) throw;
      obstacle = std::format("it could not be rewritten ({})", error.what());
    }
    if (!obstacle.empty()) return obstacle;
    state_->generations[record.name] = generation;
    save({&record, 1}, {});
    return {};
  }

  [[nodiscard]] std::size_t workers_per_loader(const Schema& schema) const override {
    return 1 + ((std::max<std::size_t>(schema.columns.size(), 1) - 1) / kColumnsOfACopyWorker);
  }

  std::unique_ptr<Copy> begin_copy(const SchemaPtr& schema, std::size_t parts, Position after,
                                   std::stop_token /*stop*/) override {
    claim(schema->name);
    {
      const std::shared_ptr<OpenTable> table = tables_.find(schema->name);
      const std::scoped_lock lock(table->mutex);
      table->log.reset();
    }
    return lake::begin_copy(context(), schema, parts, stamp(after),
                            [this](std::unique_ptr<TableLog> log, const TableRecord& record) {
                              const std::int64_t generation = log->restamped(state_->epoch).generation;
                              tables_.open(record.name, std::move(log), std::nullopt);
                              save_published(record, generation);
                            });
  }

  std::uint64_t take_rescued_count() override { return rescued_values_.exchange(0); }

  void maintain(bool is_last) override {
    if (options_.format != Format::parquet) maintainer_.work(is_last);
  }

  void drop() override {
    Schedule(store_, options_).remove();
    LakeState state(store_, options_);
    for (const auto& [name, record] : state.records) {
      if (options_.format == Format::iceberg && record.copies == 0)
        IcebergFolder{.store = store_, .options = options_, .key = options_.table_folder(name)}.release(name);
    }
    state.remove();
    cache_.reset();
    CacheFolder(options_.spill_dir, store_.url(options_.state_folder())).remove();
  }

 private:
  LakeContext context() {
    return {.options = options_,
            .store = store_,
            .site = site_,
            .cache = *cache_,
            .budget = budget_,
            .rescued_values = rescued_values_,
            .stop = stop_};
  }

  [[nodiscard]] Stamp stamp(Position position) const {
    return {.pipeline = state_->pipeline, .epoch = state_->epoch, .era = state_->era, .position = position};
  }

  void claim(const TableName& name) {
    if (const auto finding = claims_.claim(name)) throw TableError(name, finding->cause, finding->fix);
  }

  void open_tables(std::vector<TableRecord>& records) {
    for (TableRecord& record : records) {
      if (record.copies == 0) continue;
      claim(record.name);
      if (record.reason == kChangeUnderWay) {
        cut_short_.insert(record.name);
        record.reason.clear();
      }
    }
    std::vector<std::int64_t> eras(records.size());
    side_by_side(records.size(), kRequestsAtOnce, [&](std::size_t at) {
      eras[at] = is_kept(records[at]) ? open_kept(records[at]) : era_of_log(records[at]);
    });
    // Only a state that was restored is behind. Were it to use an era again, `_tc_lsn` would fall.
    if (const auto latest = std::ranges::max_element(eras); latest != eras.end() && *latest > state_->era) {
      state_->era = *latest + 1;
      state_->save({});
    }
  }

  /// Of a table that may be copied again. Zero unless that copy would go on with its rows.
  [[nodiscard]] std::int64_t era_of_log(const TableRecord& record) try {
    if (options_.mode != Mode::append || record.state == TableState::dropped) return 0;
    const Stamp last = site_.open_log(record.name)->stamp().value_or(Stamp());
    return last.pipeline == state_->pipeline ? last.era : 0;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::transient) throw;
    return 0;  // The copy will tell.
  }

  /// Returns the table's era, or zero if it is not ours to read.
  std::int64_t open_kept(TableRecord& record) try {
    std::unique_ptr<TableLog> log = site_.open_log(record.name);
    const Stamp last = log->stamp().value_or(Stamp());
    if (last.pipeline != state_->pipeline) return 0;
    if (last.epoch > state_->epoch) throw overtaken(record.name.text());
    log->begin(stamp({}));
    std::optional<Finding> tampering;
    if (last.era == state_->era) {
      tampering = tampering_of(record.name, *log);
      // What it has beyond the checkpoint comes again, and is passed over.
      record.copied_at = std::max(record.copied_at, last.position);
      if (!tampering && cut_short_.contains(record.name))
        state_->generations.at(record.name) = last.generation;
    }
    const bool is_sound = !log->is_spoiled(options_.mode) && !tampering && log->obstacle().empty();
    if (is_sound && lease_->follows_silent_owner()) log->fence(state_->epoch);
    if (tampering || record.state == TableState::streaming)
      tables_.open(record.name, std::move(log), std::move(tampering));
    return last.era;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::corrupt) throw;
    // For one that is blocked already, its next copy will tell.
    if (record.state == TableState::streaming) tables_.open(record.name, nullptr, Finding::of(error));
    return 0;
  }

  [[nodiscard]] std::optional<Finding> tampering_of(const TableName& name, const TableLog& log) const {
    const Stamp last = log.stamp().value_or(Stamp());
    const bool is_behind = last.position < state_->positions.at(name) ||
                           last.generation < state_->generations.at(name) || log.is_restored();
    if (!is_behind && !log.is_spoiled(options_.mode)) return std::nullopt;
    return Finding{
        .cause = std::format("{} {}.", log.url(),
                             is_behind ? "was rolled back" : "has had its rows changed by another writer"),
        .fix = std::format("Run `twincommit resync {}` to copy it again.", name.text())};
  }

  /// For a change that was about to be committed, and is a single step of DDL.
  [[nodiscard]] bool has_shape_after(const SchemaChange& change) {
    const std::shared_ptr<OpenTable> table = tables_.find(change.to->name);
    const std::scoped_lock lock(table->mutex);
    const auto fits = [&](const SchemaPtr& schema) {
      return misfit_column(*table->log, schema, options_).empty();
    };
    return fits(change.to) && (!fits(change.from) || change.to->columns.size() > change.from->columns.size());
  }

  /// Calls `work` with the table held, its log begun, and found to have the columns of `schema`.
  void with_table(const SchemaPtr& schema, const std::function<void(TableLog&)>& work) try {
    const TableName& name = schema->name;
    const std::shared_ptr<OpenTable> table = tables_.find(name);
    const std::scoped_lock lock(table->mutex);
    std::shared_ptr<TableLog> log = std::move(table->log);
    log->begin(stamp({}));
    if (log->is_spoiled(options_.mode)) throw spoiled_error(name);
    std::string obstacle = log->obstacle();
    if (const std::string column = misfit_column(*log, schema, options_); obstacle.empty() && !column.empty())
      obstacle = std::format("its column {} was changed in the lake.", column);
    if (!obstacle.empty())
      throw TableError(name, std::format("Cannot write {} any more: {}", name.text(), obstacle),
                       "Undo that change to the table.");
    work(*log);
    table->log = std::move(log);
    maintainer_.note_change(name);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::corrupt) throw;
    throw TableError(schema->name, error.what(), error.fix());
  }

  void apply(TableBatch& batch) {
    with_table(batch.schema(), [&](TableLog& log) {
      Permits::Permit columns(column_permits_);
      columns.take(width_of(*batch.schema()));
      Permits::Permit permit(heavy_permits_);
      if (!is_light(batch, log)) permit.take();
      Draft draft(context(), log, batch.schema(), stamp(batch.position()), /*replaces=*/false);
      draft.set_before_reading([&] { permit.take(); });
      std::unique_lock large_chunks(large_chunks_mutex_, std::defer_lock);
      DraftChanges changes(draft);
      batch.drain([&](std::string_view chunk) {
        changes.apply(chunk);
        // In append mode each chunk reads the files that have the values that it leaves unchanged.
        return large_chunks ||
               (draft.schema().is_log() && draft.has_read_values() && large_chunks.try_lock());
      });
      changes.finish();
      draft.commit(batch.position());
    });
  }

  /// Copies that are published side by side share a save.
  void save_published(const TableRecord& record, std::int64_t generation) {
    std::unique_lock list_lock(published_mutex_);
    published_.emplace_back(record, generation);
    list_lock.unlock();
    const std::scoped_lock save_lock(save_mutex_);
    list_lock.lock();
    const auto published = std::exchange(published_, {});
    list_lock.unlock();
    if (published.empty()) return state_->require_saved();
    for (const auto& [each, its_generation] : published) {
      state_->positions[each.name] = each.copied_at;
      state_->generations[each.name] = its_generation;
    }
    save(published | std::views::keys | std::ranges::to<std::vector>(), {});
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
  Site site_;
  ObjectStore& store_;
  Requests requests_;
  std::unique_ptr<CacheFolder> cache_;
  std::unique_ptr<LakeState> state_;
  SpoolBudget budget_;
  Claims claims_;
  std::set<TableName> cut_short_;
  OpenTables tables_;
  Maintainer maintainer_;
  std::atomic<std::uint64_t> rescued_values_ = 0;
  std::size_t started_ = 0;
  std::size_t started_columns_ = 0;
  std::mutex published_mutex_;
  /// With their generations.
  std::vector<std::pair<TableRecord, std::int64_t>> published_;
  std::mutex save_mutex_;
  Permits heavy_permits_{kHeavyTablesAtOnce};
  Permits column_permits_{kColumnsAtOnce};
  /// There is memory for one table's.
  std::mutex large_chunks_mutex_;
  /// Last, as their threads use the rest.
  std::map<TableName, TableBatch> batches_;
};

}  // namespace

std::unique_ptr<Writer> make_writer(const Options& options, std::unique_ptr<Lease> lease,
                                    const std::stop_token& stop) {
  return std::make_unique<LakeWriter>(options, std::move(lease), stop);
}

}  // namespace tc::lake
