#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "clients/postgres/connection.h"
#include "model/state.h"
#include "targets/postgres/options.h"

namespace tc::pgtarget {

/// Rises with each owner of a pipeline. Every commit checks it.
using Epoch = std::int64_t;

/// Which table of which pipeline a table of the target is the copy of.
struct Claim {
  std::string pipeline;
  TableName source;
  /// We made the table; else the user did.
  bool created = false;
  std::string definition;
};

/// What a new owner finds.
struct Inheritance {
  Epoch epoch = 0;
  PipelineState state;
  /// The present name of each source table's copy, where that still exists.
  std::map<TableName, TableName> copies;
};

/// Of the copies that inherit from a table. One that may be under another state schema is out of reach.
enum class Heirs : std::uint8_t { none, asked, out_of_reach };

/// The tables `pipelines` and `tables` in the state schema, which pipelines share.
class StateStore {
 public:
  /// `options` must outlive the store.
  explicit StateStore(const Options& options);

  [[nodiscard]] bool exists(pg::Connection& connection) const;
  /// This and `load` throw for a format that this release cannot read.
  [[nodiscard]] bool has_pipeline(pg::Connection& connection) const;
  [[nodiscard]] std::optional<PipelineState> load(pg::Connection& connection) const;
  /// Of the checkpoint.
  [[nodiscard]] Position position(pg::Connection& connection) const;
  /// Deferred, in the caller's transaction. Does nothing if the tables exist.
  void create(pg::Connection& connection) const;
  /// Raises the epoch, which waits for any commit of the last owner that is under way. The state must be of
  /// our format, if there is any.
  [[nodiscard]] Inheritance take_over(pg::Connection& connection) const;
  void drop(pg::Connection& connection) const;

  /// These enqueue statements in the caller's transaction. Draining throws if the epoch has passed.
  void save(pg::Connection& connection, Epoch epoch, const Checkpoint& checkpoint) const;
  void save(pg::Connection& connection, const TableRecord& record) const;
  void save_copy(pg::Connection& connection, Epoch epoch, const TableRecord& record, bool created) const;

  /// Of several, this pipeline's for `source`.
  [[nodiscard]] std::optional<Claim> claim_on(pg::Connection& connection, pg::Oid relation,
                                              const TableName& source) const;
  /// Of a pipeline with another state schema, as far as our role may read that.
  [[nodiscard]] std::optional<Claim> claim_elsewhere(pg::Connection& connection, pg::Oid relation) const;
  /// On one of its partitions, or on a table that it is a partition of.
  [[nodiscard]] std::optional<Claim> claim_on_relative(pg::Connection& connection, pg::Oid relation) const;
  /// For each source table, nothing unless its destination is this pipeline's copy of it.
  [[nodiscard]] std::vector<std::optional<Claim>> own_claims(pg::Connection& connection,
                                                             std::span<const TableName> sources) const;
  [[nodiscard]] std::vector<TableRecord> awaiting_resync(pg::Connection& connection) const;
  void request_resync(pg::Connection& connection, std::span<const TableName> tables) const;
  /// In the caller's transaction, of any pipeline's copies that inherit from `relation`.
  [[nodiscard]] Heirs request_resync_of_heirs(pg::Connection& connection, pg::Oid relation) const;

 private:
  [[nodiscard]] std::vector<pg::Query> state_queries() const;
  [[nodiscard]] std::string select_records(std::string_view condition) const;

  const Options& options_;
  std::string pipelines_;
  std::string tables_;
};

}  // namespace tc::pgtarget
