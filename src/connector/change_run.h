#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/spool.h"
#include "model/bounds.h"
#include "model/change.h"

namespace tc {

/// Gathers one table's changes, each transaction's behind its own record.
class ChangeRun {
 public:
  void add(const Commit& commit, std::string_view record) {
    if (records_.empty() || commit.position != last_)
      append_record(records_, Change::transaction(commit, {}));
    last_ = commit.position;
    records_ += record;
  }
  [[nodiscard]] std::string_view records() const { return records_; }
  /// Keeps nothing by default, since every table has a run.
  void clear(std::size_t keep_bytes = 0) { recycle(records_, keep_bytes); }

 private:
  std::string records_;
  Position last_;
};

using OnRecords = std::function<void(std::string_view)>;

/// As a ChangeRun, but of any size.
class ChangeSpool {
 public:
  /// `budget` must outlive the spool.
  explicit ChangeSpool(SpoolBudget& budget) : spool_(budget) {}

  void add(const Commit& commit, std::string_view record);
  [[nodiscard]] std::uint64_t size() const { return spool_.size(); }

  /// Passes on each change, and leaves the spool empty.
  void drain(const std::function<void(const Commit&, const Change&, std::string_view record)>& visit);
  /// Passes on the changes that are `wanted`, in runs of about `run_bytes`.
  void drain(std::size_t run_bytes,
             const std::function<bool(const Commit&, const Change&, std::string_view record)>& wanted,
             const OnRecords& on_run);

 private:
  Spool spool_;
  Position last_;
};

/// Calls `visit(commit, change, record)` for each record but those of transactions. `commit` goes from one
/// run to the next.
template <class Visit>
void for_each_change(std::string_view records, Commit& commit, Visit visit) {
  for_each_record(records, [&](const Change& change, std::string_view record) {
    if (change.op == Op::transaction) {
      commit = change.commit();
    } else {
      visit(commit, change, record);
    }
  });
}

/// Cuts a run of records at each `erase`, which a reduction cannot pass.
void split_at_erases(std::string_view records, const OnRecords& on_run,
                     const std::function<void(const Commit&, const Bounds&)>& on_erase);

void append_record(Spool& to, const Change& change);

}  // namespace tc
