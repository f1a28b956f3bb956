#pragma once

// Picks a pipeline's owner. The latest entry of a journal names it, and its number is the epoch. The owner
// rewrites that entry every few seconds. Another instance adds the next once that stops, or at once if it can
// see that the process is gone. No clocks are compared. Safety does not rest on this: every commit fails if
// another writer's came first.

#include <memory>
#include <string>

#include "io/clock.h"
#include "io/process_mark.h"
#include "targets/lake/journal.h"
#include "targets/lake/options.h"

namespace tc::lake {

class Lease {
 public:
  /// What a standby has seen of the owner.
  struct Watch {
    std::string entry;
    Clock::time_point since;
  };

  /// Null while another instance is alive. `options` must outlive the lease.
  [[nodiscard]] static std::unique_ptr<Lease> try_take(const Options& options, const std::stop_token& stop,
                                                       Watch& watch);
  [[nodiscard]] static bool is_held(ObjectStore& store, const Options& options);

  Lease(const Options& options, const std::stop_token& stop);
  /// Lets the next owner start at once, if that can be done quickly.
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  [[nodiscard]] std::int64_t epoch() const { return epoch_; }
  /// The last owner only fell silent, and may wake.
  [[nodiscard]] bool follows_silent_owner() const { return follows_silent_owner_; }
  /// Throws if another instance has taken over.
  void renew();

 private:
  const Options& options_;
  std::unique_ptr<ObjectStore> store_;
  Journal journal_;
  ProcessMark mark_;
  std::int64_t epoch_ = 0;
  bool follows_silent_owner_ = false;
};

}  // namespace tc::lake
