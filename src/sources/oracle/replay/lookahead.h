// A dictionary of a later time puts a row's values under the wrong names if a column was dropped in between.
// No change may be given so, least of all a hidden value, so the logs are first searched for such statements.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <stop_token>

#include "sources/oracle/decode/ddl.h"
#include "sources/oracle/dictionary/catalog.h"
#include "sources/oracle/log/merger.h"

namespace tc::oracle {

class Lookahead {
 public:
  /// Is called while the logs end before the dictionary. Returns to have them read on, or throws.
  using Wait = std::function<void(const Merger&)>;

  /// Both must outlive it. Without `wait`, it goes by the logs as far as they can be read.
  Lookahead(const Catalog& catalog, const Merger& merger, Wait wait, std::stop_token stop)
      : catalog_(catalog), merger_(merger), wait_(std::move(wait)), stop_(std::move(stop)) {}

  /// For the commit that the merger is releasing, whose own statements must have been noted.
  [[nodiscard]] bool loses_column(const Table& table, Scn commit);
  void note(const Ddl& statement, Scn scn);

 private:
  struct Open {
    std::vector<Ddl> statements;
    /// Of the last fragment.
    Scn scn = 0;
  };

  void search();
  void take_end(const Vector& end);
  void take(const Record& record);

  const Catalog& catalog_;
  const Merger& merger_;
  Wait wait_;
  std::stop_token stop_;
  /// Commits from here on need another search.
  Scn reach_ = 0;
  /// By XID, the transactions whose end has not been seen.
  absl::flat_hash_map<std::uint64_t, Open> open_;
  /// For each table, up to when its rows may have a column that is gone.
  absl::flat_hash_map<ObjectId, Scn> drops_;
};

}  // namespace tc::oracle
