// For a source that cannot read a table as of a place in its log. Under a brief share lock it notes a place
// at which no writer is open, reads the rows, mends them from the log, and only then hands them over.
#pragma once

#include "connector/source.h"
#include "io/spool.h"

namespace tc {

class SpooledSnapshot : public Snapshot {
 public:
  /// `budget` must outlive it.
  explicit SpooledSnapshot(SpoolBudget& budget) : spool_(budget) {}

  /// A run of whole rows.
  void add(std::string_view rows, std::size_t count);
  /// The rows hold all commits before that position, which is no commit's, and no other.
  void set_mark(Position mark) { mark_ = mark; }

  [[nodiscard]] std::size_t parts() const override { return 1; }
  [[nodiscard]] std::int64_t expected_rows() const override { return rows_; }
  void read(std::size_t part, bool native, const RowSink& sink) override;
  void release() override {}
  [[nodiscard]] bool holds(const Commit& commit) const override { return commit.position < mark_; }
  [[nodiscard]] Position whole_from() const override { return mark_; }

 private:
  Position mark_;
  Spool spool_;
  std::int64_t rows_ = 0;
};

/// The share lock has timed out. `finder` is what shows open transactions.
[[nodiscard]] Error share_lock_refused(const TableName& table, std::string_view finder);

}  // namespace tc
