#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "connector/finding.h"
#include "model/change.h"
#include "model/state.h"

namespace tc {

/// A chosen table, as one reading of the source's catalog shows it.
struct SourceTable {
  /// Gets a new number whenever the definition changes, or `discontinuity` is set.
  SchemaPtr schema;
  /// Stays the same when the table is renamed.
  std::string identity;
  /// The one that it had before its columns got new ids. May be empty.
  std::string former_identity;
  /// Within which identities and the ids of columns hold, as a restored dump has others. May be empty.
  std::string database;
  /// The identities that its partitions would have as tables of their own.
  std::vector<std::string> partitions;
  /// Those of the tables that inherit its columns, at any remove.
  std::vector<std::string> children;
  /// Why the table cannot be captured.
  std::optional<Finding> problem;
  /// To be stored, and given back at the next start.
  std::string lineage;
  /// Why the log alone does not tell what became of the rows since the reading before. Empty if it does.
  std::string discontinuity;
  /// The Bounds of the partitions that have left it since the reading before. Empty if none has.
  std::string departed;
  /// What has become of its partitions since then, for people.
  std::string news;
  /// The rows of new partitions come as inserts of the source's own making, and all are there from this
  /// commit on. It is kNotYet while one is still to be read.
  Position whole_from;
  /// Why one has not been read for some time.
  std::optional<Finding> hindrance;
  /// The ids of the columns whose values may have changed with nothing in the log, since the last copy.
  std::vector<std::uint32_t> doubted;
  /// Changes from before a discontinuity may be shown.
  bool has_history = true;
  std::uint64_t estimated_bytes = 0;

  static constexpr Position kNotYet{.high = UINT64_MAX};
};

/// Takes what a source reads from its log, on the thread that reads. Transactions may interleave.
/// Any call may block for back-pressure, and throw Stopped.
class LogSink {
 public:
  using Mark = std::uint64_t;
  virtual ~LogSink() = default;

  virtual void change(TxnId txn, const Change& change) = 0;
  /// The transaction's present extent, to roll back to. Zero when it holds no change.
  [[nodiscard]] virtual Mark mark(TxnId txn) = 0;
  virtual void rollback_to(TxnId txn, Mark mark) = 0;
  /// Does nothing for a transaction that is not open.
  virtual void abort(TxnId txn) = 0;
  /// Commits come in order of position. One without changes reports progress. `cursor` is a few bytes for
  /// Capture::resume_state. The tables in `unreadable` need a new copy unless theirs holds this commit.
  virtual void commit(const Commit& commit, std::string_view cursor,
                      std::span<const SchemaNumber> unreadable) = 0;
  /// All chosen tables. Comes before anything else, and again when they change.
  virtual void tables(std::vector<SourceTable> tables) = 0;
  /// The source is about to wait: for new commits if it has `caught_up`, else for more of a backlog.
  virtual void pause(bool caught_up) = 0;
};

/// One table's rows at one moment. All calls are safe on any thread.
class Snapshot {
 public:
  virtual ~Snapshot() = default;

  /// Parts can be read side by side.
  [[nodiscard]] virtual std::size_t parts() const = 0;
  /// A guess. Zero if there is none.
  [[nodiscard]] virtual std::int64_t expected_rows() const { return 0; }
  /// Before any `read`, for a schema that `stores_computed`. Each row then ends with one more cell, which
  /// stands for those values.
  virtual void add_computed(const Schema& /*schema*/) {}
  /// Before a copy. Throws TableError if the log would not lead from these rows to the later ones, in the
  /// columns of `schema`.
  virtual void require_followable(const Schema& /*schema*/) {}
  /// With `native`, columns that have a native form come in it.
  virtual void read(std::size_t part, bool native, const RowSink& sink) = 0;
  /// Lets go of the table once every part is read.
  virtual void release() = 0;
  /// The target has the copy for good.
  virtual void published() {}
  /// Whether the rows show this commit's changes.
  [[nodiscard]] virtual bool holds(const Commit& commit) const = 0;
  /// No commit from here on is held. The log is sure to deliver one.
  [[nodiscard]] virtual Position whole_from() const = 0;
};

/// The table no longer has the schema that a snapshot was asked for with.
[[nodiscard]] inline Error altered_at_copy(const Schema& schema) {
  return {ErrorKind::transient, schema.name.text() + " was altered as its copy began.",
          "Nothing: the copy starts again."};
}

struct LogGauges {
  /// From the checkpoint to the end of the log.
  std::optional<std::int64_t> lag_bytes;
  /// What the source keeps for this pipeline.
  std::optional<std::int64_t> retained_bytes;
};

/// One connected run of a source. Calls are safe on any thread, and throw Stopped once the token that it
/// was opened with is triggered. After any other error it must be opened anew.
class Capture {
 public:
  virtual ~Capture() = default;

  /// The checkpoint that it was opened with, or a first one, which must be stored before all else.
  [[nodiscard]] virtual Checkpoint start() const = 0;
  /// As in a SourceReport.
  [[nodiscard]] virtual std::string database_identity() { return {}; }
  /// Feeds `sink` with every commit after start(). Ends only by throwing.
  virtual void follow(LogSink& sink) = 0;
  /// Does the source's upkeep. To be called a few times a second, also while `follow` is held up.
  virtual LogGauges tend() = 0;
  /// A position past all that is committed now. The log is sure to deliver a commit at or after it.
  [[nodiscard]] virtual Position head() = 0;
  /// The Checkpoint::resume for a commit that `follow` gave.
  [[nodiscard]] virtual std::string resume_state(const Commit& commit, std::string_view cursor) const = 0;
  /// The target will never again need the log up to `durable`. It has dealt with all up to `applied`.
  virtual void acknowledge(Position durable, Position applied) = 0;
  /// Makes sure that the source has taken the last acknowledgement.
  virtual void finish() = 0;
  /// Every commit that `follow` gave before this call is held by the snapshot.
  [[nodiscard]] virtual std::unique_ptr<Snapshot> snapshot(const SchemaPtr& schema, std::stop_token stop) = 0;
};

struct SourceReport {
  /// About the source as a whole. Those about one table are with the table.
  Findings findings;
  std::vector<SourceTable> tables;
  /// Equal for a source and a target only if they are the same database.
  std::string database_identity;
};

/// Whether `source.columns` has a rule for a column of the table with that identity. All columns count of one
/// that was among the `partitions` of a table with such a rule. Safe on any thread.
using IsMasked = std::function<bool(const std::string& identity, const TableName&,
                                    std::span<const std::string> partitions, const Column&)>;

class Source {
 public:
  virtual ~Source() = default;

  /// Changes nothing. `stored` is the pipeline's state; without one, what an earlier pipeline of the
  /// same name left behind is a finding.
  [[nodiscard]] virtual SourceReport check(const std::optional<PipelineState>& stored,
                                           std::stop_token stop) = 0;
  /// Runs a statement of a Finding.
  virtual void execute(const std::string& statement) = 0;
  /// While no capture is open. A value of such a column must be given nowhere but in its cell: not in bounds,
  /// and not under a name that it once had.
  virtual void conceal(const IsMasked& /*is_masked*/) {}
  /// Whether it gives each schema that a table has had, in its place in the log, and not only the present
  /// one.
  [[nodiscard]] virtual bool gives_past_schemas() const { return false; }
  /// Before a checkpoint is given up. Throws if a new start would not get as far, or not get on.
  virtual void require_new_start(const Checkpoint& /*checkpoint*/) {}
  /// Only for the pipeline's owner. With no resume state it starts anew, at the end of the log, and lineages
  /// mean nothing.
  [[nodiscard]] virtual std::unique_ptr<Capture> open(const PipelineState& state, std::stop_token stop) = 0;
  /// Reads the log beside the owner, from the checkpoint or a later place that the owner has acknowledged.
  /// It changes nothing, and reads no new partition. Its `head` comes after a new reading of the catalog.
  [[nodiscard]] virtual std::unique_ptr<Capture> observe(const PipelineState& state,
                                                         std::stop_token stop) = 0;
  /// Feeds `sink` with the commits that the log still holds, and returns at its end. Consumes nothing. A
  /// schema is given to the sink before a change names it, and stays valid though later readings lack it.
  virtual void list_changes(LogSink& sink, std::stop_token stop) = 0;
  [[nodiscard]] virtual LogGauges gauges(const Checkpoint& checkpoint) = 0;
  /// As the source's own tools write it.
  [[nodiscard]] virtual std::string describe(Position position) const = 0;
  /// Removes what `open` created, or returns why that stays: another pipeline may have taken it over. Without
  /// a checkpoint, it refuses while another process reads the log. With one of another source, it refuses
  /// too.
  virtual std::optional<Finding> drop(const std::optional<Checkpoint>& /*stored*/) { return std::nullopt; }
};

}  // namespace tc
