#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "connector/finding.h"
#include "connector/schema_change.h"
#include "connector/table_filter.h"
#include "model/row.h"
#include "model/state.h"

namespace tc {

/// Nothing is damaged, so a new copy is made unasked, even where the target keeps history.
class NeedsCopy : public TableError {
 public:
  using TableError::TableError;
};

/// Takes the rows of one part of a snapshot, on one thread.
class Loader {
 public:
  virtual ~Loader() = default;
  /// A run of whole packed rows, with the cell of Snapshot::add_computed if the schema `stores_computed`.
  virtual void write(std::string_view rows) = 0;
  virtual void finish() = 0;
};

/// A new copy of one table. Readers see none of it until `publish`; destroying it before that discards it.
/// Loaders work side by side. The other calls follow them, on one thread at a time.
class Copy {
 public:
  virtual ~Copy() = default;

  /// Whether rows are to come with columns in their native form.
  [[nodiscard]] virtual bool wants_native() const = 0;
  /// For a target that keeps history, before all else: takes records of transactions that the rows will hold.
  /// They can be older than the schema, and the table may have some of them already.
  /// Its earlier values of the columns with the ids in `doubted` may be out of date.
  virtual void write_history(std::string_view /*records*/, std::span<const std::uint32_t> /*doubted*/) {}
  [[nodiscard]] virtual std::unique_ptr<Loader> loader() = 0;
  virtual void finish_load() = 0;
  /// Applies records of transactions that the loaded rows lack.
  virtual void write(std::string_view records) = 0;
  /// Replaces the table's rows and stores `record`, in one durable commit. It can overlap with the calls of
  /// other copies, but with none of the writer's that belong to its one thread.
  virtual void publish(const TableRecord& record) = 0;
};

/// Tells whether the source would read back what the target writes.
struct SourceScope {
  std::string database_identity;
  TableFilter tables;
};

struct TableRun {
  SchemaPtr schema;
  std::string_view records;
};

/// The right to write a pipeline's tables. Use it from one thread, except where stated. A TableError
/// blames one table; after that or any other error nothing since the last commit is kept, and the writer
/// must be acquired anew.
class Writer {
 public:
  virtual ~Writer() = default;

  /// Keeps the right, and throws if it is lost. To be called each second, on a thread of its own.
  /// Returns the records of the tables for which a resync is waiting.
  virtual std::vector<TableRecord> renew() = 0;
  /// Whether no state is stored. Creates nothing.
  [[nodiscard]] virtual bool is_new() = 0;
  /// Makes sure that earlier owners can commit nothing more, then reads the state, creating it if need be.
  [[nodiscard]] virtual PipelineState open() = 0;
  /// Before the first copy.
  virtual void meet(const SourceScope& /*source*/) {}
  /// The source starts anew, and its positions say nothing about earlier ones.
  virtual void forget_positions() {}
  /// Why a table that was streaming needs a new copy, such as that it is gone. Empty if it does not.
  [[nodiscard]] virtual std::string lost_reason(const TableName& table) = 0;
  /// What someone else has done to a table's rows, which only a resync may overwrite.
  [[nodiscard]] virtual std::optional<Finding> tampering(const TableName& /*table*/) { return std::nullopt; }
  /// A batch ends at the first commit that brings it to this many tables.
  [[nodiscard]] virtual std::size_t most_tables_in_batch() const { return SIZE_MAX; }
  /// Takes the next records of one or more tables. Readers see none of them before `commit`.
  virtual void write(std::span<const TableRun> runs) = 0;
  /// Makes all that was written durable, along with the checkpoint and the changed table records. For a
  /// target that keeps history, the checkpoint can lie before what was written.
  virtual void commit(const Checkpoint& checkpoint, std::span<const TableRecord> changed) = 0;
  /// Only between commits. Changes a streaming table in place and stores `record`, durably. Returns why it
  /// needs a new copy instead, if it does.
  [[nodiscard]] virtual std::string alter(const SchemaChange& change, const TableRecord& record) = 0;

  /// How many of `snapshot.workers` a thread that loads this table counts as, for the memory that it takes.
  [[nodiscard]] virtual std::size_t workers_per_loader(const Schema& /*schema*/) const { return 1; }
  /// Safe on any thread. The table gets no `write` until the copy is published or gone. The copy's rows hold
  /// no commit after its publication, and in a history they take their place just after `after`.
  [[nodiscard]] virtual std::unique_ptr<Copy> begin_copy(const SchemaPtr& schema, std::size_t parts,
                                                         Position after, std::stop_token stop) = 0;
  /// How many values have gone to a `_tc_rescued` column since the last call. Safe on any thread.
  [[nodiscard]] virtual std::uint64_t take_rescued_count() { return 0; }
  /// Does the maintenance that is due or asked for. To be called a few times a second on a thread of its own,
  /// or else once as the last thing.
  virtual void maintain(bool /*is_last*/) {}

  /// Removes the pipeline's state. The tables stay.
  virtual void drop() = 0;
};

/// One table of a target at one moment, as its readers see it. `read` is safe on any thread.
class TableView {
 public:
  virtual ~TableView() = default;

  /// It holds every commit up to here, and no later one.
  [[nodiscard]] virtual Position position() const = 0;
  /// What is wrong with it, beside its rows. Empty if nothing.
  [[nodiscard]] virtual std::string flaw() const { return {}; }
  /// Parts can be read side by side.
  [[nodiscard]] virtual std::size_t parts() const = 0;
  /// Gives rows of the source's schema. An array may be written otherwise, and a decimal have another scale.
  /// A number that is beyond its integer type is its text, padded to more than 8 bytes.
  /// If the schema `stores_computed`, a last cell is as from Snapshot::add_computed, or null if it cannot be.
  virtual void read(std::size_t part, const RowSink& sink) = 0;
};

/// Reads a target beside its owner.
class Inspector {
 public:
  virtual ~Inspector() = default;

  /// It is no older than the checkpoint was when the inspector was made. This and the view throw TableError
  /// if the table is gone, is damaged or has other columns.
  [[nodiscard]] virtual std::unique_ptr<TableView> view(const SchemaPtr& schema) = 0;
};

struct TargetCheck {
  /// The tables that are to be written.
  std::vector<SchemaPtr> tables;
  SourceScope source;
};

class Target {
 public:
  virtual ~Target() = default;

  /// Changes nothing.
  [[nodiscard]] virtual Findings check(const TargetCheck& request, std::stop_token stop) = 0;
  /// What users should know of its settings. Empty if nothing.
  [[nodiscard]] virtual std::string advice() const { return {}; }
  /// Runs a statement of a Finding.
  virtual void execute(const std::string& statement) = 0;
  /// The stored state, or nothing for a new pipeline.
  [[nodiscard]] virtual std::optional<PipelineState> load(std::stop_token stop) = 0;
  [[nodiscard]] virtual std::unique_ptr<Inspector> inspect(std::stop_token stop) = 0;
  /// Raises the tables' `resyncs_requested`.
  virtual void request_resync(std::span<const TableName> tables) = 0;
  /// Asks the owner to do maintenance now, and returns a ticket. Empty if this target has none.
  [[nodiscard]] virtual std::string request_maintenance() { return {}; }
  /// What failed, once it is done.
  [[nodiscard]] virtual std::optional<Findings> maintenance_outcome(const std::string& /*ticket*/) {
    return Findings();
  }

  /// Null while another live instance owns the pipeline. Creates nothing.
  [[nodiscard]] virtual std::unique_ptr<Writer> acquire(std::stop_token stop) = 0;
};

}  // namespace tc
