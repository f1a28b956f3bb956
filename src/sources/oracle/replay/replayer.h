// Feeds a sink with the commits that a merger releases.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "connector/source.h"
#include "io/clock.h"
#include "sources/oracle/replay/ddl_outcome.h"
#include "sources/oracle/replay/lookahead.h"
#include "sources/oracle/replay/recorder.h"
#include "sources/oracle/replay/row_sender.h"

namespace tc::oracle {

/// What differs between a server and files, and between a pipeline and a listing.
class ReplayHost {
 public:
  virtual ~ReplayHost() = default;

  /// The server's dictionary as of that SCN or a later one. Nothing if there is no server.
  [[nodiscard]] virtual std::optional<Dictionary> reload(Scn /*scn*/) { return std::nullopt; }
  /// Waits a little for the logs to reach the dictionary's SCN. False if there is no server to write them.
  [[nodiscard]] virtual bool await_logs(const Merger& /*merger*/) { return false; }
  /// Before a commit gives the table a change.
  virtual void before_change(const Table& /*table*/, LogSink& /*sink*/) {}
  /// The table has no rows as of that commit.
  virtual void on_emptied(const Table& /*table*/, Position /*commit*/) {}
  virtual void on_doubt(const Table& /*table*/, const std::string& /*why*/) {}
  virtual void on_dictionary_change(std::span<const TableChange> /*changes*/) {}
  /// ReplayRules::unknown_loads, as of the next commit.
  virtual void on_unknown_loads(const std::set<ObjectId>& /*data_objects*/) {}
  /// Starts the cursor of each commit. The places follow it.
  [[nodiscard]] virtual std::uint64_t version() { return 0; }
};

struct ReplayRules {
  /// Only later commits are given.
  Position start;
  /// Where each thread's redo was still unread at `start`. No commit from there on has been given. May be
  /// empty.
  std::vector<Place> unread;
  /// A transaction that commits up to here may have begun before the first log.
  Scn whole_after = 0;
  bool is_listing = false;
  /// No commit of the logs has been given before.
  bool is_first_start = false;
  /// The data objects whose loads before the dictionary were passed over up to `start`, if that is known.
  std::optional<std::set<ObjectId>> unknown_loads;
  /// Else the dictionary is not that of `start`, and the stored tables' lineages tell what has become of
  /// them.
  bool is_dictionary_exact = true;
  /// No change from before the dictionary is given until the logs reach that. Files may never do so.
  bool awaits_dictionary = true;
  std::stop_token stop;
};

class Replayer {
 public:
  /// All but `rules` and `stored` must outlive it.
  Replayer(Catalog& catalog, Merger& merger, SpoolBudget& budget, ReplayHost& host, const ReplayRules& rules,
           std::span<const TableRecord> stored, LogSink& sink);

  /// False if the logs have nothing more for now.
  [[nodiscard]] bool advance();
  /// Tells the sink how far the logs are read, if that is news.
  void report_progress();
  /// Of the last commit that the sink has.
  [[nodiscard]] Position position() const { return position_; }

 private:
  void commit(Transaction& transaction, const Record& record, const Vector* end);
  void require_whole(const Transaction& transaction, const Record& record);
  [[nodiscard]] bool follow_dictionary(Transaction& transaction);
  void judge_change(const TableChange& change, Transaction& transaction);
  void judge_statements(const Transaction& transaction, std::span<const TableChange> changes);
  void judge_past_statement(const Ddl& statement);
  [[nodiscard]] bool may_have_missed_changes(const Table& table, const Ddl& statement) const;
  void take_dictionary_change(Sys table, const RowChange& change);
  [[nodiscard]] bool admits(const Table& table);
  /// The dictionary is of a later time than the commit that is being given.
  [[nodiscard]] bool is_before_dictionary() const {
    return commit_.position.high <= catalog_.dictionary().scn;
  }
  void judge_troubles(const Transaction& transaction);
  void act(const Table& table, const DdlOutcome& outcome);
  void doubt(const Table& table, const std::string& why, bool warns = true);
  void await_logs(const Merger& ahead);
  void send_commit();
  void send_tables();

  Catalog& catalog_;
  Merger& merger_;
  ReplayHost& host_;
  ReplayRules rules_;
  LogSink& sink_;
  Recorder recorder_;
  Lookahead lookahead_;
  RowSender sender_;
  Position position_;
  /// Then `changed_` has all tables that have had changes from before the dictionary.
  bool is_first_start_;
  absl::flat_hash_set<ObjectId> changed_;
  bool is_reloading_ = false;
  /// What a commit from before the dictionary does to that.
  struct PastChanges {
    /// It does away with an object whose changes were passed over, as the dictionary lacks it.
    bool drops_missed_changes = false;
    bool has_constraint = false;
    bool may_have_key = false;
    std::vector<ObjectId> new_segments;
  } past_;
  /// The commit that is being given.
  Commit commit_;
  std::vector<SchemaNumber> unreadable_;
  std::string cursor_;
  std::int64_t clock_us_ = 0;
  /// As the sink knows them.
  std::map<TableName, std::string> lineages_;
  absl::flat_hash_map<ObjectId, SchemaNumber> schemas_;
  /// Tables whose changes cannot be read under a dictionary that is of a later time.
  absl::flat_hash_set<ObjectId> muted_;
  bool has_warned_of_start_ = false;
  bool has_warned_of_wait_ = false;
  Interval waiting_{1min};
};

/// The chosen tables, with nothing known of their past.
[[nodiscard]] std::vector<SourceTable> reading_of(const Catalog& catalog);

}  // namespace tc::oracle
