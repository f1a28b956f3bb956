// Sorts the records' vectors into the open transactions, and takes back what a rollback undoes.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "sources/oracle/decode/undo.h"
#include "sources/oracle/dictionary/catalog.h"
#include "sources/oracle/replay/lob_store.h"
#include "sources/oracle/replay/strays.h"

namespace tc::oracle {

class Recorder {
 public:
  /// Takes a transaction that is no longer among the open ones, and the record of its end. `end` is null if
  /// it stands for a change that no transaction owns.
  using OnCommit = absl::FunctionRef<void(Transaction&, const Record&, const Vector* end)>;

  /// All must outlive it. Up to `start` the logging may have been of another kind.
  Recorder(const Catalog& catalog, Merger& merger, SpoolBudget& budget, Position start)
      : catalog_(catalog), merger_(merger), budget_(budget), start_(start), lobs_(budget), open_(budget) {}

  void apply(const Record& record, OnCommit on_commit);

  /// From where all that is still open can be read again.
  [[nodiscard]] const Cursor& cursor() { return open_.empty() ? merger_.cursor() : open_.oldest().cursor; }
  [[nodiscard]] LobStore& lobs() { return lobs_; }
  /// The table has a segment that the dictionary does not know.
  void displace(const Table& table) { displaced_.insert(table.object); }
  /// Whether rows were written into that object or data object while it was not captured.
  [[nodiscard]] bool has_passed_over(ObjectId object) const { return passed_over_.contains(object); }
  /// Those of them that are data objects, and were loaded before the dictionary.
  [[nodiscard]] const std::set<ObjectId>& unknown_loads() const { return unknown_loads_; }
  /// Whether they have changed since the last call.
  [[nodiscard]] bool take_news_of_loads() { return std::exchange(has_news_of_loads_, false); }
  void recall_loads(const std::set<ObjectId>& data_objects);
  /// What has been loaded into it so far is rows that its table had.
  void forget_load(ObjectId data_object);

 private:
  /// These may take the next vector off `rest` too.
  void take(const Vector& vector, std::string_view& rest, OnCommit on_commit);
  void take_change(const Vector& change, std::string_view& rest);

  [[nodiscard]] bool is_ours(const Vector& vector);
  void take_undo(const Vector& undo, std::string_view rest);
  void take_pair(Transaction& transaction, const Subject& subject, const Vector& undo, std::string_view rest);
  [[nodiscard]] Transaction& open(Xid xid);
  [[nodiscard]] Transaction* find(Xid xid);
  void end(const Vector& vector, OnCommit on_commit);
  void undo_change(const Vector& undone, const Vector* reverse);
  void pop_change(Transaction& transaction, const Transaction::Top& top);
  void take_lob_data(const Vector& vector, std::string_view rest);
  void take_unknown_load(ObjectId data_object, OnCommit on_commit);
  void take_lob_marker(const Vector& vector);
  void take_loaded_block(const Vector& vector, OnCommit on_commit);
  void doubt_all(const Table& table, const char* why, OnCommit on_commit);
  void doubt_early_loads();
  void refuse_encrypted(const Vector& vector) const;
  void pass_over(ObjectId object) {
    if (std::exchange(last_passed_over_, object) != object) passed_over_.insert(object);
  }

  const Catalog& catalog_;
  Merger& merger_;
  SpoolBudget& budget_;
  Position start_;
  LobStore lobs_;
  const Record* record_ = nullptr;
  /// For the next change in the record.
  bool has_undo_ = false;
  std::uint16_t only_container_ = 0;
  std::set<ObjectId> displaced_;
  std::uint64_t serial_ = 0;
  OpenSeats open_;
  Strays strays_{catalog_, open_};
  absl::flat_hash_set<ObjectId> passed_over_;
  ObjectId last_passed_over_ = 0;
  std::set<ObjectId> unknown_loads_;
  bool has_news_of_loads_ = false;
  /// For each table, up to which serial the open transactions are known to be in doubt.
  absl::flat_hash_map<ObjectId, std::uint64_t> doubted_;
  std::uint64_t last_end_ = 0;
  /// The serial of the last load before `start_`, by an XID that is not open and by table. Its transaction
  /// may have begun before the first record, which its end then shows.
  std::map<std::pair<std::uint64_t, ObjectId>, std::uint64_t> early_loads_;
};

}  // namespace tc::oracle
