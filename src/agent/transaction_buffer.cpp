#include "agent/transaction_buffer.h"

#include <utility>

#include "connector/change_run.h"

namespace tc {
namespace {

constexpr std::size_t kParcelBytes = 128 * kKiB;
/// A larger transaction keeps its spool, and is not copied into a parcel.
constexpr std::size_t kSmallTransactionBytes = 64 * kKiB;
/// Commits wait no longer than this behind the changes of a transaction that has not ended.
constexpr std::size_t kMostChangesToWaitFor = 4096;

}  // namespace

void TransactionBuffer::change(TxnId txn, const Change& change) {
  std::unique_ptr<Spool>& spool = open_[txn];
  if (!spool) spool = spare_ ? std::move(spare_) : std::make_unique<Spool>(budget_);
  append_record(*spool, change);
  if (++changes_since_commit_ == kMostChangesToWaitFor && !parcel_.records.empty()) send();
}

LogSink::Mark TransactionBuffer::mark(TxnId txn) {
  const auto found = open_.find(txn);
  return found == open_.end() ? 0 : found->second->size();
}

void TransactionBuffer::rollback_to(TxnId txn, Mark mark) {
  if (const auto found = open_.find(txn); found != open_.end()) found->second->truncate(mark);
}

void TransactionBuffer::abort(TxnId txn) { open_.erase(txn); }

void TransactionBuffer::commit(const Commit& commit, std::string_view cursor,
                               std::span<const SchemaNumber> unreadable) {
  changes_since_commit_ = 0;
  append_record(parcel_.records, Change::transaction(commit, cursor));
  for (const SchemaNumber schema : unreadable)
    append_record(parcel_.records, {.op = Op::unreadable, .schema = schema});
  if (auto node = open_.extract(commit.txn)) {
    const std::optional<std::string_view> changes = node.mapped()->contiguous();
    if (changes && changes->size() <= kSmallTransactionBytes) {
      parcel_.records += *changes;
      spare_ = std::move(node.mapped());
      spare_->truncate(0);
    } else {
      parcel_.rest = std::move(node.mapped());
    }
  }
  if (parcel_.rest || parcel_.records.size() >= kParcelBytes) send();
}

void TransactionBuffer::tables(std::vector<SourceTable> tables) {
  parcel_.tables = std::move(tables);
  send();
}

void TransactionBuffer::pause(bool caught_up) {
  if (parcel_.records.empty() && (!caught_up || said_caught_up_)) return;
  parcel_.caught_up = caught_up;
  send();
}

void TransactionBuffer::send() {
  said_caught_up_ = parcel_.caught_up;
  queue_.push(std::exchange(parcel_, {}));
}

}  // namespace tc
