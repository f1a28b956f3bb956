#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <optional>
#include <string>

#include "connector/source.h"
#include "sources/sqlserver/decode/off_row.h"
#include "sources/sqlserver/decode/table.h"
#include "sources/sqlserver/replay/row_store.h"
#include "sources/sqlserver/replay/tape.h"

namespace tc::mssql {

/// How to take back a transaction's writes, the last one first.
class UndoLog {
 public:
  /// A record, and the extent of the sink's transaction before it.
  struct Point {
    Lsn lsn;
    /// Of the first record that went into the same change.
    Lsn since;
    LogSink::Mark mark = 0;
  };
  struct Entry {
    Point point;
    /// Zero if nothing was written.
    Space space = 0;
    std::string_view key;
    std::string_view previous;
  };

  explicit UndoLog(const std::filesystem::path& spill_dir) : tape_(spill_dir, 256 * kKiB) {}

  void push(const Entry& entry) {
    const Footer footer{.point = entry.point,
                        .space = entry.space,
                        .key_size = static_cast<std::uint32_t>(entry.key.size()),
                        .previous_size = static_cast<std::uint32_t>(entry.previous.size())};
    tape_.append({entry.key, entry.previous, bytes_of(footer)});
  }
  /// Visits the entries of records after `lsn`. Returns the size that is left without them.
  std::uint64_t walk_back(Lsn lsn, absl::FunctionRef<void(const Entry&)> visit);
  void truncate(std::uint64_t size) { tape_.truncate(size); }

 private:
  struct Footer {
    Point point;
    Space space;
    std::uint32_t key_size;
    std::uint32_t previous_size;
  };

  Tape tape_;
};

/// What is known of an open transaction.
struct Transaction {
  /// A row whose off-row values are being changed. The log has their pieces first, and the row itself only if
  /// a pointer changes too.
  struct Edit {
    Site site;
    std::string identity;
    /// Its cells before the first piece changed, where the change needs them and they are known.
    std::string before;
    Lsn since;
    Lsn last;
    /// Else pieces were only deleted, as they are before their row is.
    bool has_new_bytes = false;
  };
  struct Cause {
    ObjectId object = 0;
    /// A rollback to before it takes the cause away.
    Lsn lsn;
  };
  /// What few transactions have.
  struct Notes {
    std::optional<Edit> edit;
    /// Values with changed pieces, at which no known row points yet.
    absl::flat_hash_map<BlobId, Cause> orphans;
    /// The tables whose changes the sink has not had in full, each since when.
    absl::flat_hash_map<ObjectId, Lsn> doubts;
    /// Objects with a write to their rows in the catalog, to those of their columns, and to their pages.
    absl::flat_hash_set<ObjectId> altered;
    absl::flat_hash_set<ObjectId> reshaped;
    absl::flat_hash_set<ObjectId> truncated;
    /// Those of `altered` with a write that is not rolled back.
    absl::flat_hash_set<ObjectId> unsettled;
    absl::flat_hash_map<PartitionId, ObjectId> dropped;
    absl::flat_hash_set<PartitionId> created;
    /// Partitions that were given pages in bulk, and those whose new rows the log holds.
    absl::flat_hash_set<PartitionId> filled;
    absl::flat_hash_set<PartitionId> loaded;
    /// Those of `filled` whose new rows only whole pages stand for, as a minimally logged load logs some rows
    /// too.
    absl::flat_hash_set<PartitionId> filled_by_pages;
    /// For the server's own work, which should only move rows: the hashes of those added less those removed.
    absl::flat_hash_map<ObjectId, std::size_t> balances;
    /// Likewise, by clustered partition: the number of rows inserted less those deleted.
    absl::flat_hash_map<PartitionId, std::int64_t> surpluses;
  };

  explicit Transaction(const std::filesystem::path& spill_dir) : undo(spill_dir) {}

  Notes& notes() { return has_notes ? *has_notes : has_notes.emplace(); }
  void doubt(ObjectId object, Lsn lsn) {
    Lsn& since = notes().doubts.try_emplace(object, lsn).first->second;
    since = std::min(since, lsn);
  }

  TxnId id = 0;
  TxnId outer = 0;
  /// The default if it began before the log does.
  Lsn begin;
  bool is_system = false;
  bool moves_pages = false;
  bool allocates_in_bulk = false;
  bool has_changes = false;
  bool has_claims = false;
  UndoLog undo;
  std::optional<Notes> has_notes;
};

}  // namespace tc::mssql
