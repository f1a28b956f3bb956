#pragma once

// Changes travel as packed records, the same in memory and in spill files. In a run of records, each
// transaction's changes follow a `transaction` record.

#include <cstdint>
#include <string>
#include <string_view>

#include "model/position.h"
#include "model/row.h"
#include "model/schema.h"

namespace tc {

using TxnId = std::uint64_t;

struct Commit {
  Position position;
  TxnId txn = 0;
  /// Microseconds since 1970, by the source's clock.
  std::int64_t time_us = 0;
};

enum class Op : std::uint8_t {
  insert,
  update,
  remove,
  truncate,
  /// `before` is the bytes of a Commit, and `after` is the source's cursor for it.
  transaction,
  /// The transaction changed this table in a way that its changes do not tell. Precedes those changes.
  unreadable,
  /// Removes the rows within the Bounds whose text is `after`.
  erase,
};

/// Both rows have a cell for each column of the schema. For a target that keeps history, more can follow: the
/// name and the text of each value that was logged for a column that the table no longer has in that type.
struct Change {
  Op op = Op::insert;
  SchemaNumber schema = 0;
  /// Holds at least the old key, or the whole old row where there is no key. An update that keeps its key
  /// may have none.
  Row before;
  /// Key cells, and all cells of a table without a key, are never unchanged.
  Row after;

  [[nodiscard]] static Change transaction(const Commit& commit, std::string_view cursor) {
    return {.op = Op::transaction, .before = bytes_of(commit), .after = cursor};
  }
  [[nodiscard]] Commit commit() const { return from_bytes<Commit>(before); }
};

struct RecordHeader {
  /// Of the whole record. First, as a Spool requires.
  std::uint32_t size;
  std::uint32_t before_size;
  SchemaNumber schema;
  std::uint32_t op;

  [[nodiscard]] static RecordHeader of(const Change& change) {
    return {
        .size = static_cast<std::uint32_t>(sizeof(RecordHeader) + change.before.size() + change.after.size()),
        .before_size = static_cast<std::uint32_t>(change.before.size()),
        .schema = change.schema,
        .op = static_cast<std::uint32_t>(change.op)};
  }
};

inline void append_record(std::string& to, const Change& change) {
  to.append(bytes_of(RecordHeader::of(change))).append(change.before).append(change.after);
}

/// Calls `visit(change, record)` for each record. Both point into `records`.
template <class Visit>
void for_each_record(std::string_view records, Visit visit) {
  while (!records.empty()) {
    const auto header = from_bytes<RecordHeader>(records);
    const std::string_view record = records.substr(0, header.size);
    visit(Change{.op = static_cast<Op>(header.op),
                 .schema = header.schema,
                 .before = record.substr(sizeof header, header.before_size),
                 .after = record.substr(sizeof header + header.before_size)},
          record);
    records.remove_prefix(header.size);
  }
}

}  // namespace tc
