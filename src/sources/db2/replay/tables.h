// The catalog tells only of the present, and the log can be far behind it. So each table's definition is kept
// with the checkpoint, and replaced when the log reaches DDL. The present definition serves at once if old
// rows read the same under it. Else the old one serves up to the DDL that breaks that, the table is copied
// again, and its changes are passed over up to the last such DDL that the log holds.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <optional>
#include <span>

#include "connector/source.h"
#include "connector/table_filter.h"
#include "sources/db2/decode/table.h"
#include "sources/db2/replay/transaction.h"

namespace tc::db2 {

struct Reading {
  std::vector<Definition> tables;
  /// The ends of the log before and after it.
  Lri from;
  Lri to;
};

/// A table's last records of some kinds. Zero for none.
struct Marks {
  /// It gave the rows another layout, or was a drop.
  Lri layout;
  bool is_drop = false;
  /// It dropped columns.
  Lri narrowed;
  /// It turned data capture off, so the log may lack later DDL too.
  Lri uncaptured;
  Lri altered;
  Lri reorganized;
};

class CatalogSource {
 public:
  virtual ~CatalogSource() = default;

  /// Nothing if the catalog is locked, and it `may_fail`.
  [[nodiscard]] virtual std::optional<Reading> read(bool may_fail) = 0;
  /// Of the records within those places.
  [[nodiscard]] virtual Marks look_ahead(const Definition& table, Lri from, Lri to) = 0;
};

struct KnownTable {
  TablePtr table;
  /// The commits before it cannot be decoded with this definition.
  Lri valid_from;
  /// It needs a new copy anyway, so a record that cannot be decoded need not stop the run.
  bool is_forgiven = false;
  std::string discontinuity;
};

class Tables {
 public:
  /// `source` must outlive it.
  Tables(CatalogSource& source, ByteOrder order, bool has_column_rules = false)
      : source_(source), order_(order), has_column_rules_(has_column_rules) {}

  /// One of these three comes first. Starting anew keeps only the ids of the stored tables' columns.
  void restore(std::span<const TableRecord> stored, const TableFilter& filter);
  void start_anew(std::span<const TableRecord> stored);
  void start_listing(Lri from);

  /// Null if its rows are not captured. It lasts until the tables change.
  [[nodiscard]] KnownTable* of_part(TableId part) const {
    const auto found = parts_.find(part);
    return found == parts_.end() ? nullptr : found->second;
  }

  /// A reading takes effect whole once the log is read up to it.
  void offer(Reading reading);
  void poll();
  void reach(Lri now);
  /// For the commit of DDL on a captured table. True if it leaves the table's rows unaccounted for.
  [[nodiscard]] bool follow(TableId part, std::span<const Event> events, Lri commit);
  /// Parts that are not known have had changes. They may be new partitions.
  void look_for_parts(const absl::flat_hash_set<TableId>& strangers, Lri now);
  /// Whether it has been dropped since, or has a name that is not chosen. What the log held at the start of
  /// the run does not count for a table that was forgiven then.
  [[nodiscard]] bool is_past_copying(const KnownTable& known, Lri now);
  /// Whether DDL that was not followed can be why a record does not fit the table.
  [[nodiscard]] bool may_have_changed(const KnownTable& known, Lri now);

  [[nodiscard]] bool has_news() const { return has_news_; }
  [[nodiscard]] std::vector<SourceTable> take_news();
  [[nodiscard]] std::vector<TablePtr> all() const;

 private:
  /// One that was taken after that place.
  [[nodiscard]] const Reading& reading_after(Lri place);
  [[nodiscard]] const Definition* present(const Definition& table) const;
  [[nodiscard]] Drops drops_in(std::span<const Event> events, const KnownTable& known) const;
  /// Its changes before `valid_from` are passed over if the layout `breaks`.
  void adopt(KnownTable& known, Definition fresh, bool breaks, Lri valid_from, Drops drops);
  void adopt_unannounced(KnownTable& known, const Definition& fresh, Lri now);
  void remember(std::span<const TableRecord> stored);
  void apply(Lri now);
  void index();

  CatalogSource& source_;
  ByteOrder order_;
  bool has_column_rules_;
  std::map<TableName, KnownTable> tables_;
  absl::flat_hash_map<TableId, KnownTable*> parts_;
  /// By id and time of creation, those that may come back under this name or another.
  std::map<std::pair<TableId, std::string>, TablePtr> former_;
  Reading reading_;
  Lri first_reading_;
  /// A later reading takes the place of one that is not applied yet, and its turn.
  Lri due_at_;
  bool is_applied_ = true;
  bool has_news_ = true;
};

}  // namespace tc::db2
