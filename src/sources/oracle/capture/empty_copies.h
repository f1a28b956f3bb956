// With no server, the only copy that can be made is that of a table with no rows: at the start, when it is
// created, and when it is truncated. Its changes are lost if they reach the agent before that copy is
// published, so they wait for it.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "sources/oracle/capture/resume.h"
#include "sources/oracle/replay/replayer.h"

namespace tc::oracle {

class EmptyCopies final : public ReplayHost {
 public:
  /// `catalog` must outlive it.
  EmptyCopies(const Catalog& catalog, FileMemory memory, const PipelineState& state, std::stop_token stop);

  void before_change(const Table& table, LogSink& sink) override;
  void on_emptied(const Table& table, Position commit) override;
  void on_doubt(const Table& table, const std::string& why) override;
  void on_dictionary_change(std::span<const TableChange> changes) override;
  void on_unknown_loads(const std::set<ObjectId>& data_objects) override;
  [[nodiscard]] std::uint64_t version() override;

  /// These are safe on any thread. Earlier versions are then forgotten.
  [[nodiscard]] FileMemory memory_of(std::uint64_t version);
  [[nodiscard]] std::unique_ptr<Snapshot> snapshot(const Schema& schema);

 private:
  class EmptySnapshot;
  struct State {
    ObjectId object = 0;
    /// As of which commit it has had no rows.
    std::optional<Position> empty_since;
    /// The target takes its changes.
    bool is_streaming = false;
    std::string doubt;
  };

  const Catalog& catalog_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::condition_variable_any is_published_;
  /// Only the thread that reads adds or removes one, or changes `empty_since`.
  std::map<TableName, State> tables_;
  absl::flat_hash_set<ObjectId> empty_;
  std::map<std::uint64_t, FileMemory> versions_;
  std::uint64_t version_ = 0;
  bool is_stale_ = false;
  bool has_new_dictionary_ = false;
  /// Until the next version has them.
  std::optional<std::set<ObjectId>> new_loads_;
  Clock::time_point last_published_;
};

}  // namespace tc::oracle
