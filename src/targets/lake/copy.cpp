#include "targets/lake/copy.h"

#include <deque>

#include "targets/lake/changes.h"
#include "targets/lake/placement.h"

namespace tc::lake {
namespace {

class LakeCopy final : public Copy {
 public:
  LakeCopy(LakeContext context, std::unique_ptr<TableLog> log, const SchemaPtr& schema, Stamp stamp,
           OnPublished on_published)
      : log_(std::move(log)),
        draft_(context, *log_, schema, stamp,
               /*replaces=*/context.options.mode == Mode::merge || log_->files().empty()),
        lsn_(lsn_text(stamp.era, stamp.position)),
        on_published_(std::move(on_published)),
        idle_{&draft_.appender()} {
    if (!draft_.schema().is_log()) return;
    RowSink sink(draft_, draft_.appender());
    sink.add_empty({.op = "truncate", .lsn = lsn_, .seq = draft_.take_seq(1)});
    sink.flush();
  }

  [[nodiscard]] bool wants_native() const override { return false; }

  // Parts share appenders, so that files can reach their size.
  [[nodiscard]] std::unique_ptr<Loader> loader() override {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(&appenders_.emplace_back(draft_));
    auto loader = std::make_unique<PartLoader>(*this, *idle_.back());
    idle_.pop_back();
    return loader;
  }

  // All of the writing, as the other tables wait while a copy is published.
  void finish_load() override {
    for (Appender* appender : idle_) {
      appender->close();
      appender->flush_index();
    }
    appenders_.clear();
    draft_.tidy_index();
  }

  void write(std::string_view records) override { apply_changes(draft_, records); }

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
      const bool is_log = copy_.draft_.schema().is_log();
      while (!rows.empty()) {
        rows.remove_prefix(split_row(rows, cells_).size());
        sink_.add(cells_,
                  {.op = "snapshot", .lsn = copy_.lsn_, .seq = is_log ? copy_.draft_.take_seq(1) : 0});
      }
      sink_.flush();
    }

    void finish() override {
      appender_.flush_index();
      const std::scoped_lock lock(copy_.mutex_);
      copy_.idle_.push_back(&appender_);
    }

   private:
    LakeCopy& copy_;
    Appender& appender_;
    RowSink sink_;
    std::vector<Cell> cells_;
  };

  std::unique_ptr<TableLog> log_;
  Draft draft_;
  std::string lsn_;
  OnPublished on_published_;
  std::mutex mutex_;
  std::deque<Appender> appenders_;
  std::vector<Appender*> idle_;
};

}  // namespace

std::unique_ptr<Copy> begin_copy(LakeContext context, const SchemaPtr& schema, Stamp stamp,
                                 OnPublished on_published) {
  std::unique_ptr<TableLog> log = context.site.open_log(schema->name);
  if (const auto refusal = refusal_of(*log, schema, stamp.pipeline, context.options)) {
    throw TableError(schema->name, refusal->cause, refusal->fix);
  }
  log->begin(stamp);
  // The copy's rows sort after all that the table has, which can be ahead of the checkpoint, and before the
  // next commit.
  if (const Stamp last = log->stamp().value_or(Stamp());
      last.pipeline == stamp.pipeline && last.era == stamp.era) {
    stamp.position = std::max(stamp.position, last.position);
  }
  ++stamp.position.tie;
  return std::make_unique<LakeCopy>(context, std::move(log), schema, stamp, std::move(on_published));
}

}  // namespace tc::lake
