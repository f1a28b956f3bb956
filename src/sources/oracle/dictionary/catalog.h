// Follows the dictionary through the redo. DDL changes the rows of Sys as any statement changes rows, so the
// tables are known at each commit, with no server.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/state.h"
#include "sources/oracle/decode/row_change.h"
#include "sources/oracle/dictionary/table.h"

namespace tc::oracle {

/// What the redo's changes to an object are changes to. It lasts until the catalog settles again.
struct Subject {
  /// Null for a table of Sys.
  const Table* table = nullptr;
  Sys sys{};

  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_indexed() const { return table != nullptr && table->is_index_organized; }
};

/// Either is null for a table that is new or gone.
struct TableChange {
  TablePtr before;
  TablePtr after;
  /// It did not exist before, under any name.
  bool is_created = false;
};

constexpr std::string_view kCannotFollow =
    "The dictionary does not describe the tables of SYS, so DDL cannot be followed.";

class Catalog {
 public:
  /// With `needs_logging`, a table that lacks supplemental logging is not captured. `filter` must outlive it.
  Catalog(Dictionary dictionary, const TableFilter& filter, bool needs_logging);

  [[nodiscard]] const Dictionary& dictionary() const { return dictionary_; }
  /// The chosen ones.
  [[nodiscard]] const std::map<ObjectId, TablePtr>& tables() const { return tables_; }
  /// Why it is not captured.
  [[nodiscard]] const std::optional<Finding>& problem(const Table& table) const {
    return table.problem || !needs_logging_ ? table.problem : table.lacks_logging;
  }

  /// The chosen table that is that object or has it as a part, or null.
  [[nodiscard]] const Table* table_of(ObjectId part) const;
  /// Null for what is not captured.
  [[nodiscard]] const Subject* of_object(ObjectId object) const { return find_in(objects_, object); }
  [[nodiscard]] const Subject* of_data_object(ObjectId object) const {
    return find_in(data_objects_, object);
  }
  [[nodiscard]] const Subject* of_lob_segment(ObjectId object) const {
    return find_in(lob_segments_, object);
  }

  /// Whether the dictionary describes its own tables.
  [[nodiscard]] bool can_follow() const { return !positions_.at(std::to_underlying(Sys::col)).empty(); }
  /// Throws Malformed.
  void apply(Sys table, const RowChange& change);
  /// The object and the data object that the change does away with. It need not be applied. Throws Malformed.
  [[nodiscard]] std::vector<ObjectId> given_up_by(Sys table, const RowChange& change) const;
  /// The same for the data object that it gives to an object.
  [[nodiscard]] std::optional<ObjectId> segment_given_by(Sys table, const RowChange& change) const;
  /// For a change to CDEF$: false only if its constraint is known to be of another kind. Throws Malformed.
  [[nodiscard]] bool may_be_of_primary_key(const RowChange& change) const;
  void replace(Dictionary dictionary);
  /// Brings the tables up to what was applied.
  [[nodiscard]] std::vector<TableChange> settle();

  /// For a dictionary from a file: how the rows now differ from it, as text that is part of the state format.
  [[nodiscard]] std::string differences() const;
  void restore(const std::string& differences);
  /// Gives the columns the ids that they had when these were stored.
  void recall(std::span<const TableRecord> stored);

 private:
  using Index = absl::flat_hash_map<ObjectId, Subject>;
  /// Where a stored row has the numbers of a SysTable, and then its bytes.
  using Positions = std::vector<std::optional<std::size_t>>;

  [[nodiscard]] static const Subject* find_in(const Index& index, ObjectId object) {
    const auto found = index.find(object);
    return found == index.end() ? nullptr : &found->second;
  }
  void learn_sys_tables();
  void set_row(Sys table, RowAddress address, std::optional<SysRow> row);
  [[nodiscard]] std::string bytes_of_value(Sys table, std::string_view stored) const;
  void index(const Table& table, bool is_present);

  Dictionary dictionary_;
  const TableFilter& filter_;
  bool needs_logging_;
  std::array<Positions, kSysTables> positions_;
  std::map<ObjectId, TablePtr> tables_;
  /// Also of tables that are not chosen for now.
  std::map<ObjectId, ColumnIds> column_ids_;
  Index objects_;
  Index data_objects_;
  Index lob_segments_;
  absl::flat_hash_map<ObjectId, ObjectId> table_of_part_;
  /// The objects whose rows have changed since it settled.
  std::set<ObjectId> touched_;
  std::set<ObjectId> created_;
  /// The rows that have changed since the file, and whether it has them.
  std::map<std::pair<Sys, RowAddress>, bool> differing_;
};

}  // namespace tc::oracle
