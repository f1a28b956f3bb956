#include "targets/lake/copy.h"

#include <deque>
#include <format>
#include <ranges>

#include "connector/change_run.h"
#include "targets/lake/changes.h"
#include "targets/lake/placement.h"

namespace tc::lake {
namespace {

/// Whether it has a history to go on with, though all its rows may have been deleted since.
bool has_begun(const TableLog& log, const Stamp& stamp) {
  return log.stamp() && log.stamp()->pipeline == stamp.pipeline && !log.columns().empty();
}

class LakeCopy final : public Copy {
 public:
  LakeCopy(LakeContext context, std::unique_ptr<TableLog> log, const SchemaPtr& schema, std::size_t parts,
           Stamp stamp, Position held, OnPublished on_published)
      : log_(std::move(log)),
        continues_log_(context.options.mode == Mode::append && has_begun(*log_, stamp)),
        draft_(context, *log_, schema, stamp, /*replaces=*/!continues_log_),
        lsn_(lsn_text(stamp.era, stamp.position)),
        position_(stamp.position),
        held_(held),
        on_published_(std::move(on_published)),
        parts_left_(parts),
        idle_{&draft_.appender()} {
    draft_.begin_generation();
  }

  [[nodiscard]] bool wants_native() const override { return false; }

  void write_history(std::string_view records, std::span<const std::uint32_t> doubted) override {
    // A log that was removed has no history to go on with, and starts with its truncate.
    if (!continues_log_) return;
    // After a gap in the source's log, any value of the lake's can be out of date.
    const auto all = draft_.schema().source().columns | std::views::transform(&Column::id) |
                     std::ranges::to<std::vector>();
    if (log_->restamped(0).era != draft_.era()) doubted = all;
    ChangeRun lacking;
    Commit current;
    for_each_change(records, current,
                    [&](const Commit& commit, const Change& /*change*/, std::string_view record) {
                      if (commit.position > held_) lacking.add(commit, record);
                    });
    apply_changes(draft_, lacking.records(), {.is_history = true, .doubted = doubted});
  }

  // Parts share appenders, so that files can reach their size.
  [[nodiscard]] std::unique_ptr<Loader> loader() override {
    const std::scoped_lock lock(mutex_);
    begin_load();
    --parts_left_;
    if (idle_.empty()) idle_.push_back(&appenders_.emplace_back(draft_));
    auto loader = std::make_unique<PartLoader>(*this, *idle_.back());
    idle_.pop_back();
    return loader;
  }

  // All of the writing, as the other tables wait while a copy is published.
  void finish_load() override {
    begin_load();
    // Their last parts have mostly done this.
    for (Appender* appender : idle_) appender->finish();
    appenders_.clear();
    draft_.tidy_index();
  }

  void write(std::string_view records) override { apply_changes(draft_, records, {.floor = position_}); }

  void publish(const TableRecord& record) override {
    draft_.commit(record.copied_at);
    on_published_(std::move(log_), record);
  }

 private:
  class PartLoader final : public Loader {
   public:
    PartLoader(LakeCopy& copy, Appender& appender)
        : copy_(copy), appender_(appender), sink_(copy.draft_, appender) {}

    void write(std::string_view rows) override {
      const bool is_large = 2 * rows.size() > sink_.block_bytes();
      if (is_large || pending_.size() + rows.size() > sink_.block_bytes()) encode_pending();
      if (is_large) return encode(rows);
      pending_ += rows;
    }

    void finish() override {
      encode_pending();
      // Else the next part adds to its file and entries: a run for each small part would have to be merged.
      if (copy_.parts_left_ == 0) appender_.finish();
      const std::scoped_lock lock(copy_.mutex_);
      copy_.idle_.push_back(&appender_);
    }

   private:
    void encode(std::string_view rows) {
      const bool is_log = copy_.draft_.schema().is_log();
      while (!rows.empty()) {
        rows.remove_prefix(split_row(rows, cells_).size());
        sink_.add(cells_, {.op = "snapshot", .lsn = copy_.lsn_, .seq = is_log ? copy_.draft_.take_seq() : 0});
      }
      sink_.flush();
    }

    void encode_pending() {
      encode(pending_);
      pending_.clear();
    }

    LakeCopy& copy_;
    Appender& appender_;
    DraftSink sink_;
    /// A wide table's block takes several runs of rows.
    std::string pending_;
    std::vector<Cell> cells_;
  };

  void begin_load() {
    if (!draft_.schema().is_log() || std::exchange(is_loading_, true)) return;
    DraftSink sink(draft_, draft_.appender());
    sink.add_empty({.op = "truncate", .lsn = lsn_, .seq = draft_.take_seq()});
    sink.flush();
  }

  std::unique_ptr<TableLog> log_;
  bool continues_log_;
  Draft draft_;
  std::string lsn_;
  Position position_;
  /// The table has every commit up to here.
  Position held_;
  bool is_loading_ = false;
  OnPublished on_published_;
  /// That have no loader yet.
  std::atomic<std::size_t> parts_left_;
  std::mutex mutex_;
  std::deque<Appender> appenders_;
  std::vector<Appender*> idle_;
};

}  // namespace

std::unique_ptr<Copy> begin_copy(LakeContext context, const SchemaPtr& schema, std::size_t parts, Stamp stamp,
                                 OnPublished on_published) {
  std::unique_ptr<TableLog> log = context.site.open_log(schema->name);
  if (const auto refusal = refusal_of(context.site.store(), *log, schema, stamp.pipeline, context.options)) {
    throw TableError(schema->name, refusal->cause, refusal->fix);
  }
  log->begin(stamp);
  // The copy's rows sort after all that the table has, which can be ahead of the checkpoint, and before the
  // next commit.
  const Stamp last = log->stamp().value_or(Stamp());
  if (context.options.mode == Mode::append && has_begun(*log, stamp) && last.era > stamp.era) {
    throw TableError(schema->name, std::format("{} is newer than the pipeline's state.", log->url()),
                     "Start the pipeline again: it then copies every table.");
  }
  const Position held = last.pipeline == stamp.pipeline && last.era == stamp.era ? last.position : Position();
  stamp.position = std::max(stamp.position, held);
  if (++stamp.position.tie == 0 && ++stamp.position.low == 0) ++stamp.position.high;
  return std::make_unique<LakeCopy>(context, std::move(log), schema, parts, stamp, held,
                                    std::move(on_published));
}

}  // namespace tc::lake
