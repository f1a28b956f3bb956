// All that is asked of a server in SQL. It creates nothing there.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "connector/source.h"
#include "sources/oracle/dictionary/table.h"
#include "sources/oracle/log/finder.h"
#include "sources/oracle/options.h"

namespace tc::oracle {

/// One session. Use from one thread at a time. Calls throw Stopped once `stop` is triggered.
class Server final : public LogFinder {
 public:
  /// `options` must outlive it.
  Server(const Options& options, std::stop_token stop);
  ~Server() override;

  [[nodiscard]] const DatabaseFacts& facts() const;
  [[nodiscard]] Scn current_scn();
  /// As current_scn, and makes this instance write redo after it.
  [[nodiscard]] Scn mark();
  /// No transaction that is open now, on any instance, began before it.
  [[nodiscard]] Scn oldest_open_scn();
  /// With the facts. It has all users and tablespaces, the tables of Sys themselves, and the objects of each
  /// user whom source.tables may match. Nothing if the server no longer has the undo for that SCN.
  [[nodiscard]] std::optional<Dictionary> dictionary(Scn as_of);

  [[nodiscard]] Survey survey() override;
  [[nodiscard]] LogCopies find(Thread thread, Sequence sequence) override;
  [[nodiscard]] Sequence sequence_at(Thread thread, Scn scn) override;

  /// What would fail the other calls: a missing grant, or a server that cannot be a source.
  [[nodiscard]] std::optional<Finding> obstacle();
  /// Settings, the current logs as files, and whether each of `tables` can be read as of an SCN.
  [[nodiscard]] Findings check(std::span<const TablePtr> tables);
  /// Runs a statement of a Finding.
  void execute(const std::string& statement);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The table's rows as of a new mark, on sessions of its own. `options` must outlive it.
[[nodiscard]] std::unique_ptr<Snapshot> take_snapshot(const Options& options, TablePtr table,
                                                      std::stop_token stop);

}  // namespace tc::oracle
