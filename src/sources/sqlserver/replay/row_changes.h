#pragma once

#include <string>
#include <vector>

#include "sources/sqlserver/replay/audience.h"
#include "sources/sqlserver/replay/mirror.h"

namespace tc::mssql {

/// Applies the records on users' tables to the mirror, and tells of each row that readers see change.
class RowChanges {
 public:
  /// Both must outlive it.
  RowChanges(Mirror& mirror, Audience& audience) : mirror_(mirror), audience_(audience) {}

  /// Each throws Malformed if the mirror could not follow.
  void change_row(Transaction& txn, Lsn lsn, const Record& record, const Site& site);
  void change_piece(Transaction& txn, Lsn lsn, const Record& record, const Site& site);
  /// Takes a page that was logged with its rows.
  void load(Transaction& txn, Lsn lsn, std::string_view image, const Site& site, bool is_move);
  /// Tells of a row that has changed only in its off-row values.
  void end_edit(Transaction& txn);

  /// Why the last change could not be told, though the mirror has it. Empty if it could.
  [[nodiscard]] std::string take_failure() { return std::exchange(failure_, {}); }

 private:
  /// A row as readers see it, before and after a record. Either may be none.
  struct Step {
    std::string_view identity;
    std::string_view before;
    std::string_view after;
    /// The record has given it another identity.
    bool has_moved = false;
  };

  [[nodiscard]] std::string_view stored_before(const Record& record, Space space);
  void stored_after(const Record& record, std::string_view before);
  /// Of `identity_`. Returns its stored bytes before the record, and sets `after_`.
  [[nodiscard]] std::string_view read_images(const Record& record, Space space);
  /// The same for a piece whose record is cut short. Its bytes before may be unknown.
  [[nodiscard]] std::string_view fetch_images(const Record& record);
  /// A heap's row is the same row under the address of its stub.
  void follow_stubs(PartitionId partition, Step& step);
  [[nodiscard]] std::string_view forwarded_row(PartitionId partition, std::string_view stub, std::string& to);
  void begin_edit(Transaction& txn, Lsn lsn, BlobId blob);

  void tell(Transaction& txn, Lsn lsn, const UndoLog::Point& point, const Site& site, const Step& step,
            const Transaction::Edit* edit);
  void weigh(Transaction& txn, const Site& site, const Step& step);
  [[nodiscard]] bool needs_old_values(const Site& site) const;
  void encode_before(const Transaction& txn, const Site& site, std::string_view row, std::string& to);
  void encode_after(const Transaction& txn, const Site& site, const Step& step, bool is_edited);
  void append_off_row(const Field& field, std::string_view pointer, std::string& to);
  /// Doubts the table if two rows have one key for a moment, as they can within a statement.
  void claim_key(Transaction& txn, Lsn lsn, const Site& site, const Step& step, const Change& change);

  Mirror& mirror_;
  Audience& audience_;
  std::string failure_;
  // Buffers.
  std::string identity_;
  std::string new_identity_;
  std::string before_;
  std::string after_;
  std::string shown_;
  std::string old_target_;
  std::string new_target_;
  std::string old_cells_;
  std::string new_cells_;
  std::string value_;
  std::vector<Cell> cells_;
};

}  // namespace tc::mssql
