#pragma once

// What a pipeline keeps in `_twincommit/<pipeline>/`, beside what each table keeps for itself.

#include <exception>
#include <map>
#include <optional>
#include <span>

#include "model/state.h"
#include "targets/lake/journal.h"
#include "targets/lake/options.h"

namespace tc::lake {

/// A journal of the checkpoint and the records that changed, with all records now and then. It is written
/// after the tables, so a table can be ahead of it and never behind.
class LakeState {
 public:
  /// Reads it. Both must outlive this.
  LakeState(ObjectStore& store, const Options& options);

  [[nodiscard]] static bool is_stored(ObjectStore& store, const Options& options);
  [[nodiscard]] bool exists() const { return number_ > 0; }
  /// With the requests that are waiting.
  [[nodiscard]] PipelineState pipeline_state() const;
  /// Throws if another instance has saved since this one read.
  void save(std::span<const TableName> changed);
  /// Throws what a `save` has failed with.
  void require_saved() const {
    if (failure_) std::rethrow_exception(failure_);
  }
  void remove();

  std::int64_t pipeline = 0;
  std::int64_t epoch = 0;
  std::int64_t era = 0;
  std::string layout;
  Checkpoint checkpoint;
  std::map<TableName, TableRecord> records;
  /// As in the stamp of each table's last commit.
  std::map<TableName, Position> positions;
  std::map<TableName, std::int64_t> generations;

 private:
  [[nodiscard]] bool try_read();

  ObjectStore& store_;
  const Options& options_;
  Journal journal_;
  std::int64_t number_ = 0;
  /// After a failure it is unknown which entries there are, until the state is read anew.
  std::exception_ptr failure_;
  /// Entries since the last whole one.
  std::size_t since_whole_ = 0;
};

}  // namespace tc::lake
