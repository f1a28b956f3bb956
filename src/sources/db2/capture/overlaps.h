// What is committed while a table is read, and passes from the thread that reads the log to the table's copy.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "io/spool.h"
#include "sources/db2/replay/replayer.h"

namespace tc::db2 {

/// The changes to one table from a place in the log on.
struct Overlap {
  Overlap(SchemaNumber of, Lri start, SpoolBudget& budget)
      : schema(of), from(start.position_before()), changes(budget) {}

  SchemaNumber schema;
  Position from;
  /// The reader of the log has these two until it sets `mark`.
  Spool changes;
  /// The table was truncated or altered, or the log does not tell what became of it.
  bool is_spoiled = false;
  /// These are under the lock of Overlaps.
  std::optional<Lri> until;
  std::optional<Position> mark;
};

/// The calls of a Witness and `pass` are for the reader of the log, and the others are safe on any thread.
class Overlaps final : public Witness {
 public:
  void on_tables(const std::vector<TablePtr>& tables) override;
  void on_commit(Position position) override;
  void on_change(const Change& change) override;
  /// Whether anyone waits for the sink to be told that the log is read up to there.
  [[nodiscard]] bool is_awaited(Lri next);
  /// It has been told, with that position.
  void pass(Lri next, Position position);

  /// Throws `transient` unless that is still a table's schema.
  [[nodiscard]] TablePtr table_of(const Schema& schema);
  /// While no writer is open on the table. It ends when the caller lets go of it.
  void begin(const std::shared_ptr<Overlap>& overlap);
  void await(Lri place);
  /// Waits until the log is read up to there, and returns how far the overlap then reaches.
  [[nodiscard]] Position finish(Overlap& overlap, Lri until, const std::stop_token& stop);

 private:
  void take_in();

  std::mutex mutex_;
  std::condition_variable_any is_passed_;
  std::map<SchemaNumber, TablePtr> tables_;
  std::vector<std::shared_ptr<Overlap>> begun_;
  std::atomic<bool> has_begun_ = false;
  std::vector<Lri> awaited_;
  /// Only the reader of the log uses these.
  std::vector<std::shared_ptr<Overlap>> open_;
  Position commit_;
};

}  // namespace tc::db2
