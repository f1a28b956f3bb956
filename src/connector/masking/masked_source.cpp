#include "connector/masking/masked_source.h"

#include <absl/container/flat_hash_map.h>

#include <mutex>
#include <ranges>

#include "connector/masking/masker.h"
#include "io/log.h"
#include "io/spill_file.h"

namespace tc {
namespace {

using MaskPtr = std::shared_ptr<const Mask>;

class MaskedSnapshot final : public Snapshot {
 public:
  MaskedSnapshot(std::unique_ptr<Snapshot> inner, MaskPtr mask)
      : inner_(std::move(inner)), mask_(std::move(mask)) {}

  [[nodiscard]] std::size_t parts() const override { return inner_->parts(); }
  [[nodiscard]] std::int64_t expected_rows() const override { return inner_->expected_rows(); }
  void release() override { inner_->release(); }
  void published() override { inner_->published(); }
  [[nodiscard]] bool holds(const Commit& commit) const override { return inner_->holds(commit); }
  [[nodiscard]] Position whole_from() const override { return inner_->whole_from(); }

  void add_computed(const Schema& schema) override { inner_->add_computed(schema); }
  void require_followable(const Schema& schema) override { inner_->require_followable(schema); }

  void read(std::size_t part, bool native, const RowSink& sink) override {
    std::vector<Cell> cells;
    std::string masked;
    inner_->read(part, native, [&](std::string_view rows, std::size_t count) {
      while (!rows.empty()) {
        rows.remove_prefix(split_row(rows, cells).size());
        mask_->apply(cells, masked);
      }
      sink(masked, count);
      recycle(masked, kMiB);
    });
  }

 private:
  std::unique_ptr<Snapshot> inner_;
  MaskPtr mask_;
};

/// Shows a masker every name that a column gets, so that it is then masked under its earlier ones too.
class NameLearner final : public LogSink {
 public:
  explicit NameLearner(Masker& masker) : masker_(masker) {}

  void tables(std::vector<SourceTable> tables) override { masker_.mask_all(tables); }
  void change(TxnId /*txn*/, const Change& /*change*/) override {}
  [[nodiscard]] Mark mark(TxnId /*txn*/) override { return 0; }
  void rollback_to(TxnId /*txn*/, Mark /*mark*/) override {}
  void abort(TxnId /*txn*/) override {}
  void commit(const Commit& /*commit*/, std::string_view /*cursor*/,
              std::span<const SchemaNumber> /*unreadable*/) override {}
  void pause(bool /*caught_up*/) override {}

 private:
  Masker& masker_;
};

/// Stands between a source and its sink.
class MaskingSink final : public LogSink {
 public:
  /// With `keeps_former`, a schema stays valid though later readings lack it.
  MaskingSink(Masker masker, bool keeps_former) : masker_(std::move(masker)), keeps_former_(keeps_former) {}

  LogSink& before(LogSink& sink) {
    sink_ = &sink;
    return *this;
  }

  /// Safe on any thread. Null if there is none.
  [[nodiscard]] MaskPtr mask_of(SchemaNumber schema) {
    const std::scoped_lock lock(mutex_);
    const auto found = masks_.find(schema);
    return found == masks_.end() ? nullptr : found->second;
  }

  [[nodiscard]] Mark mark(TxnId txn) override { return sink_->mark(txn); }
  void rollback_to(TxnId txn, Mark mark) override { sink_->rollback_to(txn, mark); }
  void abort(TxnId txn) override { sink_->abort(txn); }
  void pause(bool caught_up) override { sink_->pause(caught_up); }

  void commit(const Commit& commit, std::string_view cursor,
              std::span<const SchemaNumber> unreadable) override {
    masker_.pass(commit.position);
    sink_->commit(commit, cursor, unreadable);
  }

  void change(TxnId txn, const Change& change) override {
    const auto found = masks_.find(change.schema);
    if (found == masks_.end()) return;
    const Mask& mask = *found->second;
    if (change.op == Op::erase) return sink_->change(txn, change);
    const auto has_former = [&](Row row) {
      return !row.empty() && load_big_endian<std::uint16_t>(row.begin()) > mask.source()->columns.size();
    };
    if (mask.result() == mask.source() && !has_former(change.before) && !has_former(change.after))
      return sink_->change(txn, change);
    const auto masked = [&](Row row, std::string& to) -> Row {
      recycle(to, kMiB);
      if (row.empty()) return row;
      split_row(row, cells_);
      mask.apply(cells_, to);
      return to;
    };
    sink_->change(txn, {.op = change.op,
                        .schema = change.schema,
                        .before = masked(change.before, before_),
                        .after = masked(change.after, after_)});
  }

  void tables(std::vector<SourceTable> tables) override {
    absl::flat_hash_map<SchemaNumber, MaskPtr> masks;
    if (keeps_former_) masks = masks_;
    for (const auto& [table, mask] : std::views::zip(tables, masker_.mask_all(tables))) {
      masks.erase(table.schema->number);
      if (!table.problem) masks[table.schema->number] = mask;
    }
    if (!std::exchange(has_reading_, true)) {
      for (const Finding& finding : masker_.unused_rules()) {
        // No check has gone before a listing, and a mistyped name would have the column printed.
        if (keeps_former_ && !finding.is_warning) throw Error(ErrorKind::usage, finding.cause, finding.fix);
        log::warning(finding.cause, {.fix = finding.fix});
      }
    }
    {
      const std::scoped_lock lock(mutex_);
      masks_ = std::move(masks);
    }
    sink_->tables(std::move(tables));
  }

 private:
  Masker masker_;
  bool keeps_former_;
  LogSink* sink_ = nullptr;
  bool has_reading_ = false;
  /// Of the tables that have no problem. The thread that follows writes it, under the mutex.
  absl::flat_hash_map<SchemaNumber, MaskPtr> masks_;
  std::mutex mutex_;
  std::vector<Cell> cells_;
  std::string before_;
  std::string after_;
};

class MaskedCapture final : public Capture {
 public:
  MaskedCapture(std::unique_ptr<Capture> inner, Masker masker)
      : inner_(std::move(inner)), masking_(std::move(masker), /*keeps_former=*/false) {}

  [[nodiscard]] Checkpoint start() const override { return inner_->start(); }
  [[nodiscard]] std::string database_identity() override { return inner_->database_identity(); }
  LogGauges tend() override { return inner_->tend(); }
  [[nodiscard]] Position head() override { return inner_->head(); }
  void acknowledge(Position durable, Position applied) override { inner_->acknowledge(durable, applied); }
  void finish() override { inner_->finish(); }

  [[nodiscard]] std::string resume_state(const Commit& commit, std::string_view cursor) const override {
    return inner_->resume_state(commit, cursor);
  }

  void follow(LogSink& sink) override { inner_->follow(masking_.before(sink)); }

  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(const SchemaPtr& schema, std::stop_token stop) override {
    const MaskPtr mask = masking_.mask_of(schema->number);
    if (!mask) throw altered_at_copy(*schema);
    std::unique_ptr<Snapshot> rows = inner_->snapshot(mask->source(), std::move(stop));
    return mask->result() == mask->source() ? std::move(rows)
                                            : std::make_unique<MaskedSnapshot>(std::move(rows), mask);
  }

 private:
  std::unique_ptr<Capture> inner_;
  MaskingSink masking_;
};

class MaskedSource final : public Source {
 public:
  MaskedSource(std::unique_ptr<Source> inner, ColumnRules rules)
      : inner_(std::move(inner)), rules_(std::move(rules)) {}

  void execute(const std::string& statement) override { inner_->execute(statement); }
  [[nodiscard]] LogGauges gauges(const Checkpoint& checkpoint) override { return inner_->gauges(checkpoint); }
  [[nodiscard]] std::string describe(Position position) const override { return inner_->describe(position); }
  std::optional<Finding> drop(const std::optional<Checkpoint>& stored) override {
    return inner_->drop(stored);
  }
  [[nodiscard]] bool gives_past_schemas() const override { return inner_->gives_past_schemas(); }
  void require_new_start(const Checkpoint& checkpoint) override { inner_->require_new_start(checkpoint); }

  [[nodiscard]] SourceReport check(const std::optional<PipelineState>& stored,
                                   std::stop_token stop) override {
    Masker masker(rules_);
    std::optional<PipelineState> own = stored;
    if (own) recall(*own, masker);
    SourceReport report = inner_->check(own, std::move(stop));
    masker.mask_all(report.tables);
    report.findings.append_range(masker.unused_rules());
    return report;
  }

  [[nodiscard]] std::unique_ptr<Capture> open(const PipelineState& state, std::stop_token stop) override {
    return masked(/*is_owner=*/true, state, std::move(stop));
  }
  [[nodiscard]] std::unique_ptr<Capture> observe(const PipelineState& state, std::stop_token stop) override {
    return masked(/*is_owner=*/false, state, std::move(stop));
  }

  void list_changes(LogSink& sink, std::stop_token stop) override {
    if (rules_.rules.empty()) return inner_->list_changes(sink, std::move(stop));
    Masker masker(rules_);
    prepare_to_hide(masker);
    if (inner_->gives_past_schemas()) {
      NameLearner learner(masker);
      try {
        inner_->list_changes(learner, stop);
      } catch (const Error& error) {
        // Any other ends the listing itself at the same place.
        if (error.kind() == ErrorKind::transient) throw;
      }
    }
    MaskingSink masking(std::move(masker), /*keeps_former=*/true);
    inner_->list_changes(masking.before(sink), std::move(stop));
  }

 private:
  std::unique_ptr<Capture> masked(bool is_owner, const PipelineState& stored, std::stop_token stop) {
    Masker masker(rules_);
    PipelineState state = stored;
    recall(state, masker);
    if (is_owner) require_tables_of_new_rules(stored, masker, stop);
    if (masker.may_hide()) prepare_to_hide(masker);
    std::unique_ptr<Capture> capture =
        is_owner ? inner_->open(state, std::move(stop)) : inner_->observe(state, std::move(stop));
    if (masker.is_idle()) return capture;
    // Where the schemas come in their places, a column that a reading lacks has no later value.
    if (is_owner && !gives_past_schemas() && masker.has_lost_rule())
      masker.hide_dropped_until(capture->head());
    return std::make_unique<MaskedCapture>(std::move(capture), std::move(masker));
  }

  /// A mistyped name would let the column through. A new pipeline has been checked.
  void require_tables_of_new_rules(const PipelineState& state, const Masker& masker,
                                   const std::stop_token& stop) {
    if (state.tables.empty() && state.checkpoint.resume.empty()) return;
    const Findings strays = masker.stray_rules(state.tables);
    if (strays.empty()) return;
    const SourceReport report = check(state, stop);
    // The start itself tells what keeps a source from showing any.
    if (report.tables.empty()) return;
    if (const auto stray = std::ranges::find_first_of(strays, report.findings); stray != strays.end())
      throw Error(ErrorKind::needs_operator, stray->cause, stray->fix);
  }

  void prepare_to_hide(const Masker& masker) {
    // A source may spill rows before it gives them to us.
    SpillFile::encrypt_all();
    inner_->conceal(masker.is_masked());
  }

  static void recall(PipelineState& state, Masker& masker) {
    for (TableRecord& record : state.tables) masker.recall(record, state.checkpoint.position);
  }

  std::unique_ptr<Source> inner_;
  ColumnRules rules_;
};

}  // namespace

std::unique_ptr<Source> with_column_rules(std::unique_ptr<Source> source, ColumnRules rules) {
  return std::make_unique<MaskedSource>(std::move(source), std::move(rules));
}

}  // namespace tc
