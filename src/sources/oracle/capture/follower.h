// Paces the reading of the logs: when to look for more, when to ask where they are, and when to tell of
// progress.
#pragma once

#include <atomic>
#include <stop_token>

#include "sources/oracle/options.h"
#include "sources/oracle/replay/replayer.h"

namespace tc::oracle {

/// For the open transactions. The sink has a budget of its own for the one that is being given.
[[nodiscard]] inline SpoolBudget budget_of(const Options& options) {
  return {.limit_bytes = options.max_txn_memory_bytes / 2, .directory = options.spill_dir};
}

/// Does nothing for the thread 0.
void warn_of_laggard(Thread thread, Scn reach);

/// Ends only by throwing. `awaited` is an SCN that someone waits for the sink to be told of.
[[noreturn]] void follow_logs(Replayer& replayer, Merger& merger, LogSink& sink,
                              const std::atomic<Scn>& awaited, const std::function<void()>& on_idle,
                              const std::stop_token& stop);

/// Returns when the logs have nothing more, or all up to `end` has been given.
void read_logs(Replayer& replayer, Merger& merger, Scn end, const std::stop_token& stop);

}  // namespace tc::oracle
