#pragma once

// A source in memory, with what PostgreSQL's lacks: positions wider than 64 bits, and small transactions
// that interleave.

#include <atomic>
#include <map>
#include <mutex>
#include <random>

#include "connector/source.h"
#include "io/clock.h"
#include "support/table_model.h"

namespace tc::test {

using Tables = std::map<TableName, TableModel>;

/// Throws a transient error now and then, by a seed.
class Faults {
 public:
  explicit Faults(unsigned seed) : random_(seed) {}

  void maybe_fail(unsigned one_in) {
    const std::scoped_lock lock(mutex_);
    if (left_ == 0 || random_() % one_in != 0) return;
    --left_;
    throw Error(ErrorKind::transient, "An injected fault.", "");
  }
  void allow(int faults) {
    const std::scoped_lock lock(mutex_);
    left_ = faults;
  }

 private:
  std::mutex mutex_;
  std::mt19937 random_;
  int left_ = 0;
};

/// The committed history of a few tables. Safe on any thread.
class History {
 public:
  using Transaction = std::vector<std::pair<SchemaNumber, OwnedChange>>;

  explicit History(unsigned seed) : random_(seed) {
    for (const std::vector<std::size_t>& key : {std::vector<std::size_t>{0}, {1, 0}, {}}) {
      schemas.push_back(
          std::make_shared<const Schema>(text_schema(static_cast<SchemaNumber>(schemas.size()), 3, key)));
      states_.front().emplace(schemas.back()->name, key);
    }
  }

  /// Commit number n has the position that `position(n)` gives, from 1 on.
  static Position position(std::size_t number) {
    return {.high = number / 6, .low = UINT64_MAX - 1 + (number / 3 % 2), .tie = number % 3};
  }
  static std::size_t number(Position position) {
    return position == Position()
               ? 0
               : (position.high * 6) + ((position.low - (UINT64_MAX - 1)) * 3) + position.tie;
  }

  /// Returns the commit's number.
  std::size_t commit(std::size_t most_changes) {
    const std::scoped_lock lock(mutex_);
    const auto pick = [&](std::size_t below) { return random_() % below; };
    Tables tables = states_.back();
    Transaction& changes = transactions_.emplace_back();
    for (std::size_t left = pick(most_changes + 1); left > 0; --left) {
      const Schema& schema = *schemas[pick(schemas.size())];
      changes.emplace_back(schema.number, random_change(schema, tables.at(schema.name), pick));
      tables.at(schema.name).apply(changes.back().second.view(schema.number));
    }
    states_.push_back(std::move(tables));
    return transactions_.size();
  }

  [[nodiscard]] std::size_t last() {
    const std::scoped_lock lock(mutex_);
    return transactions_.size();
  }
  [[nodiscard]] Transaction transaction(std::size_t number) {
    const std::scoped_lock lock(mutex_);
    return transactions_.at(number - 1);
  }
  [[nodiscard]] std::multiset<Cells> rows(std::size_t number, const TableName& table) {
    const std::scoped_lock lock(mutex_);
    return states_.at(number).at(table).rows();
  }

  std::vector<SchemaPtr> schemas;
  std::atomic<std::size_t> acknowledged = 0;

 private:
  std::mutex mutex_;
  std::mt19937 random_;
  std::vector<Transaction> transactions_;
  std::vector<Tables> states_{1};
};

class ScriptedSnapshot final : public Snapshot {
 public:
  ScriptedSnapshot(History& history, Faults& faults, const TableName& table)
      : history_(history),
        faults_(faults),
        at_(history.last()),
        rows_(history.rows(at_, table)),
        marker_(history.commit(0)) {}

  [[nodiscard]] std::size_t parts() const override { return rows_.size(); }
  void read(std::size_t part, bool /*native*/, const RowSink& sink) override {
    faults_.maybe_fail(100);
    history_.commit(5);
    sink(pack(*std::next(rows_.begin(), static_cast<std::ptrdiff_t>(part))), 1);
  }
  void release() override {}
  [[nodiscard]] bool holds(const Commit& commit) const override { return commit.txn <= at_; }
  [[nodiscard]] Position whole_from() const override { return History::position(marker_); }

 private:
  History& history_;
  Faults& faults_;
  std::size_t at_;
  std::multiset<Cells> rows_;
  std::size_t marker_;
};

class ScriptedCapture final : public Capture {
 public:
  ScriptedCapture(History& history, Faults& faults, Checkpoint start, std::stop_token stop)
      : history_(history), faults_(faults), start_(std::move(start)), stop_(std::move(stop)) {
    if (start_.resume.empty()) start_ = {.position = History::position(history.commit(0)), .resume = "start"};
    if (History::number(start_.position) < history.acknowledged) throw Gap("The log was released too early.");
  }

  [[nodiscard]] Checkpoint start() const override { return start_; }
  LogGauges tend() override { return {}; }
  [[nodiscard]] Position head() override { return History::position(history_.commit(0)); }
  [[nodiscard]] std::string resume_state(const Commit& /*commit*/, std::string_view cursor) const override {
    return std::string(cursor);
  }
  void acknowledge(Position durable, Position /*applied*/) override {
    history_.acknowledged = History::number(durable);
  }
  void finish() override {}
  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(const SchemaPtr& schema,
                                                   std::stop_token /*stop*/) override {
    return std::make_unique<ScriptedSnapshot>(history_, faults_, schema->name);
  }

  void follow(LogSink& sink) override {
    std::vector<SourceTable> tables;
    tables.reserve(history_.schemas.size());
    for (const SchemaPtr& schema : history_.schemas) tables.push_back({.schema = schema});
    sink.tables(std::move(tables));
    for (std::size_t number = History::number(start_.position) + 1;; ++number) {
      while (number > history_.last()) {
        sink.pause(/*caught_up=*/true);
        sleep_for(1ms, stop_);
      }
      faults_.maybe_fail(150);
      send(sink, number);
    }
  }

 private:
  /// Each change has a savepoint rolled back before it, and a change of a doomed transaction after it.
  void send(LogSink& sink, TxnId txn) {
    constexpr TxnId kDoomed = UINT64_MAX;
    for (const auto& [schema, change] : history_.transaction(txn)) {
      const LogSink::Mark savepoint = sink.mark(txn);
      sink.change(txn, {.op = Op::truncate, .schema = schema});
      sink.rollback_to(txn, savepoint);
      sink.change(txn, change.view(schema));
      sink.change(kDoomed, {.op = Op::truncate, .schema = schema});
    }
    sink.commit({.position = History::position(txn), .txn = txn}, "cursor", {});
    if (txn % 4 == 0) sink.abort(kDoomed);
  }

  History& history_;
  Faults& faults_;
  Checkpoint start_;
  std::stop_token stop_;
};

class ScriptedSource final : public Source {
 public:
  ScriptedSource(History& history, Faults& faults) : history_(history), faults_(faults) {}

  SourceReport check(const std::optional<PipelineState>& /*stored*/, std::stop_token /*stop*/) override {
    return {};
  }
  void execute(const std::string& /*statement*/) override {}
  std::unique_ptr<Capture> open(const PipelineState& state, std::stop_token stop) override {
    return std::make_unique<ScriptedCapture>(history_, faults_, state.checkpoint, std::move(stop));
  }
  std::unique_ptr<Capture> observe(const PipelineState& state, std::stop_token stop) override {
    return open(state, std::move(stop));
  }
  void list_changes(LogSink& /*sink*/, std::stop_token /*stop*/) override {}
  LogGauges gauges(const Checkpoint& /*checkpoint*/) override { return {}; }
  [[nodiscard]] std::string describe(Position position) const override { return position.text(); }

 private:
  History& history_;
  Faults& faults_;
};

}  // namespace tc::test
