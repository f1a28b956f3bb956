#pragma once

#include "connector/finding.h"
#include "io/object_store.h"
#include "targets/lake/options.h"

namespace tc::lake {

/// When maintenance was last done, and who waits for the next. It lies with the pipeline's state, so it
/// outlives the process, and any instance can ask.
class Schedule {
 public:
  /// Both must outlive this.
  Schedule(ObjectStore& store, const Options& options)
      : store_(store), folder_(options.state_folder() + "maintenance/") {}

  /// Returns a ticket.
  [[nodiscard]] std::string request() const;
  /// What failed, once the request has been served. Given only once.
  [[nodiscard]] std::optional<Findings> take_answer(const std::string& ticket) const;

  [[nodiscard]] std::vector<std::string> waiting_tickets() const;
  /// For a new pipeline, now.
  [[nodiscard]] std::int64_t last_done_ms() const;
  void finish(const std::vector<std::string>& tickets, const Findings& failures) const;
  void remove() const;

 private:
  ObjectStore& store_;
  std::string folder_;
};

}  // namespace tc::lake
