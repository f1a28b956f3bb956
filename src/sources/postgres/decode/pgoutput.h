#pragma once

// Decodes pgoutput's protocol 2. A small transaction comes whole, after its commit. A large one is
// streamed in blocks while it runs, between other transactions, and ends in a commit or an abort.

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "connector/source.h"
#include "sources/postgres/decode/completer.h"
#include "sources/postgres/decode/relation.h"

namespace tc::pgsource {

/// The prefix of the logical messages that we write, to have a commit at a known place.
constexpr std::string_view kMarkerPrefix = "twincommit";

/// A transaction whose changes are all with the sink, which has yet to be told to commit or abort it.
struct EndedTransaction {
  Commit commit;
  /// Where the commit record starts. Reading from there delivers the transaction again.
  Lsn commit_lsn = 0;
  /// It has nothing for us, and another reading of the log might leave it out.
  bool is_empty = false;
  /// It has a marker, and nothing else.
  bool is_marker = false;
  /// The server described a table anew, as it does after any DDL on it, or a row has a label that is not
  /// known.
  bool may_follow_ddl = false;
  std::vector<SchemaNumber> unreadable;
  /// Those that it has changed. One may be there twice.
  std::vector<Oid> relations;
  /// Of a streamed one. If a rollback went untold, one of these has been aborted.
  std::vector<Xid> subtransactions;

  [[nodiscard]] bool touches(const std::set<Oid>& some) const {
    return std::ranges::any_of(relations, [&](Oid relation) { return some.contains(relation); });
  }
};

/// For a reading that gives rows as they were logged, whatever has become of their tables since.
class Describer {
 public:
  virtual ~Describer() = default;

  /// From a Relation message, after its OID. Nothing to have the relation's changes passed over.
  [[nodiscard]] virtual std::optional<Layout> layout(Oid relation, std::string_view body) = 0;
  /// A schema with the name of a leaf that has a layout, for when that is truncated without its whole table.
  [[nodiscard]] virtual SchemaNumber partition(Oid leaf) = 0;
};

/// Does no I/O. Throws `corrupt` for malformed input.
class PgoutputDecoder {
 public:
  /// Both must outlive the decoder. `keeps_history` is as in Options.
  PgoutputDecoder(LogSink& sink, const Charset& charset, bool keeps_history = false)
      : sink_(sink), charset_(charset), keeps_history_(keeps_history), tuples_(charset, keeps_history) {}
  /// Layouts may have formulas only with this one.
  PgoutputDecoder(Completer& sink, const Charset& charset, bool keeps_history = false)
      : PgoutputDecoder(static_cast<LogSink&>(sink), charset, keeps_history) {
    completer_ = &sink;
  }
  /// This one takes no layouts. An old key has unchanged cells for the other columns.
  PgoutputDecoder(LogSink& sink, const Charset& charset, Describer& describer)
      : PgoutputDecoder(sink, charset) {
    describer_ = &describer;
  }

  /// If so, the transactions that are open must be read again from a stream of text.
  [[nodiscard]] bool needs_text() const { return tuples_.needs_text(); }
  /// Changes to relations that are not among these are passed over.
  void set_layouts(Layouts layouts);
  /// Commits before `position` are of no more interest. A streamed transaction does not tell where it will
  /// commit.
  void pass(Lsn position) { earliest_commit_ = std::max(earliest_commit_, position); }
  /// Whether a transaction has not ended.
  [[nodiscard]] bool is_reading() const { return whole_ || !streamed_.empty(); }
  /// Whether such a one has changed one of them.
  [[nodiscard]] bool is_reading(const std::set<Oid>& relations) const;
  [[nodiscard]] std::optional<EndedTransaction> feed(std::string_view message);
  /// Aborts all that the sink has not committed, before the log is read again. True if a transaction was
  /// open.
  bool restart();

 private:
  /// The last Relation message for one relation, and what has been made of it.
  struct Described {
    std::string body;
    bool is_resolved = false;
    const Layout* layout = nullptr;
    /// Nothing if its rows cannot be read.
    std::optional<Layout> aligned;
    /// Then this serves for their history, if that is kept.
    std::optional<Layout> by_names;
    TxnId last_txn = 0;
  };
  using Descriptions = std::unordered_map<Oid, Described>;

  /// The extent of a transaction where a subtransaction's changes start.
  struct Savepoint {
    Xid xid = 0;
    std::uint32_t unreadable = 0;
    LogSink::Mark mark = 0;
  };

  struct Open {
    EndedTransaction ended;
    bool has_marker = false;
    /// Only for a streamed transaction, whose DDL the others do not see yet.
    Descriptions descriptions;
    /// In the order of their ids.
    std::vector<Savepoint> savepoints;
  };

  Open& current();
  void feed_content(char type, WireReader& wire);
  void note_subtransaction(Xid xid);
  const Layout* readable_layout(Oid relation);
  [[nodiscard]] bool is_unreadable(SchemaNumber schema);
  void mark_unreadable(SchemaNumber schema);
  void row_change(char type, WireReader& wire);
  void check_labels(const Layout& layout, Row row);
  void truncate(WireReader& wire);
  void abort(Xid xid, Xid subtransaction);
  EndedTransaction end(Open open, WireReader& wire);

  LogSink& sink_;
  Completer* completer_ = nullptr;
  Describer* describer_ = nullptr;
  const Charset& charset_;
  bool keeps_history_;
  TupleDecoder tuples_;
  std::vector<Cell> cells_;
  Layouts layouts_;
  Descriptions descriptions_;
  /// Its changes are still with the sink if the caller failed before it could commit them.
  TxnId last_ended_ = 0;
  /// The transaction that is being read commits here or later.
  Lsn earliest_commit_ = 0;
  std::optional<Open> whole_;
  std::unordered_map<Xid, Open> streamed_;
  /// The entry of `streamed_` whose block is being read.
  Open* block_ = nullptr;
};

}  // namespace tc::pgsource
