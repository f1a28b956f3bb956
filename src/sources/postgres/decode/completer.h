#pragma once

// Fills in the generated columns that the log does not carry. Only the server can evaluate them, and a round
// trip for each row would be slow. So from the first such row on, all calls to the sink are held back, and
// are made in their order once there are enough of them or the log pauses.

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "connector/source.h"
#include "sources/postgres/decode/relation.h"

namespace tc::pgsource {

class Evaluator {
 public:
  virtual ~Evaluator() = default;

  /// Each of `rows` has a cell for each input of the formula. Passes on a packed cell for each, in order.
  /// False if the expression failed.
  [[nodiscard]] virtual bool evaluate(const Schema& schema, const Formula& formula,
                                      std::span<const std::string> rows,
                                      const std::function<void(std::string_view)>& on_cell) = 0;
  /// Is told of an update that may have changed one input of a formula, and left another out of the log.
  virtual void note_missing_input(const Schema& schema, const Formula& formula) = 0;
};

/// A transaction with a row that could not be evaluated has that table among its unreadable ones.
/// After an exception it is of no more use.
class Completer final : public LogSink {
 public:
  /// Both must outlive the completer.
  Completer(LogSink& sink, Evaluator& evaluator) : sink_(sink), evaluator_(evaluator) {}

  /// Takes a change whose layout has formulas. False, and the change is dropped, if it lacks an input.
  [[nodiscard]] bool complete(TxnId txn, const Change& change, const Layout& layout, bool has_whole_before);
  /// Makes the calls that are held back. It must come before a transaction is read for a second time.
  void flush();

  void change(TxnId txn, const Change& change) override;
  [[nodiscard]] Mark mark(TxnId txn) override;
  void rollback_to(TxnId txn, Mark mark) override;
  void abort(TxnId txn) override;
  void commit(const Commit& commit, std::string_view cursor,
              std::span<const SchemaNumber> unreadable) override;
  void tables(std::vector<SourceTable> tables) override;
  void pause(bool caught_up) override;

 private:
  /// The rows that wait for one formula. They are evaluated a slice at a time, as their turn comes.
  struct Batch {
    SchemaPtr schema;
    std::shared_ptr<const Formula> formula;
    std::vector<std::string> rows;
    /// The results for the rows from `first` on.
    std::vector<std::string> cells;
    std::size_t first = 0;
    std::size_t slice_rows = 256;
    bool has_failed = false;
  };

  /// Where the cell of a column comes from. Without a batch it is unchanged.
  struct Gap {
    std::size_t column = 0;
    Batch* batch = nullptr;
    std::size_t row = 0;
  };

  struct HeldRow {
    std::string bytes;
    std::vector<Gap> gaps;
  };

  /// A transaction that has had a change held back, so that the sink alone cannot tell its extent.
  struct Open {
    /// The sink's marks. Ours are indexes into these.
    std::vector<Mark> marks;
    std::vector<SchemaNumber> unreadable;
  };

  void hold(std::size_t bytes, std::move_only_function<void()> call);
  [[nodiscard]] Gap request(const Layout& layout, const std::shared_ptr<const Formula>& formula,
                            std::span<const Cell> cells);
  [[nodiscard]] bool keeps_inputs(const Schema& schema, const Formula& formula) const;
  [[nodiscard]] bool fill(HeldRow& row);
  void evaluate_from(std::size_t row, Batch& batch);
  void pass_commit(const Commit& commit, std::string_view cursor, std::span<const SchemaNumber> unreadable);

  LogSink& sink_;
  Evaluator& evaluator_;
  std::deque<std::move_only_function<void()>> held_;
  std::size_t held_bytes_ = 0;
  std::unordered_map<const Formula*, Batch> batches_;
  std::unordered_map<TxnId, Open> open_;
  std::vector<Cell> before_;
  std::vector<Cell> after_;
  std::vector<Cell> filled_;
};

}  // namespace tc::pgsource
