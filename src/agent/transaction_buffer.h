#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "agent/parcel_queue.h"

namespace tc {

/// Holds each open transaction's changes, and passes them on when it commits.
class TransactionBuffer final : public LogSink {
 public:
  /// Both must outlive the buffer.
  TransactionBuffer(SpoolBudget& budget, ParcelQueue& queue) : budget_(budget), queue_(queue) {}

  void change(TxnId txn, const Change& change) override;
  [[nodiscard]] Mark mark(TxnId txn) override;
  void rollback_to(TxnId txn, Mark mark) override;
  void abort(TxnId txn) override;
  void commit(const Commit& commit, std::string_view cursor,
              std::span<const SchemaNumber> unreadable) override;
  void tables(std::vector<SourceTable> tables) override;
  void pause(bool caught_up) override;

 private:
  void send();

  SpoolBudget& budget_;
  ParcelQueue& queue_;
  absl::flat_hash_map<TxnId, std::unique_ptr<Spool>> open_;
  /// Empty, and kept so that a small transaction allocates nothing.
  std::unique_ptr<Spool> spare_;
  Parcel parcel_;
  std::size_t changes_since_commit_ = 0;
  bool said_caught_up_ = false;
};

}  // namespace tc
