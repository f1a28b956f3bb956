#pragma once

#include <string>
#include <vector>

#include "sources/oracle/decode/row_change.h"
#include "sources/oracle/dictionary/table.h"
#include "sources/oracle/replay/lob_store.h"

namespace tc::oracle {

/// Makes rows of the model from stored ones. Throws Malformed and Untold.
class RowEncoder {
 public:
  /// What a row has unchanged cells for.
  struct Lacks {
    bool any = false;
    bool key = false;
    /// One that the change wrote.
    bool written = false;
  };

  /// `lobs` must outlive it.
  explicit RowEncoder(LobStore& lobs) : lobs_(lobs) {}

  /// As LobStore::begin_reading.
  void begin_transaction(std::uint64_t since, std::uint64_t last_rollback) {
    lobs_.begin_reading(since, last_rollback);
    written_lobs_.clear();
  }
  /// Both replace `to`. With `nulls_unknown`, a value that is not known is NULL and not unchanged.
  Lacks encode_before(const Table& table, const RowChange& change, bool nulls_unknown, std::string& to);
  Lacks encode_after(const Table& table, const RowChange& change, std::string& to);
  /// Those whose new content the last `encode_after` gave.
  [[nodiscard]] const std::vector<LobId>& written_lobs() const { return written_lobs_; }

 private:
  /// Each appends a cell, or returns false.
  [[nodiscard]] bool append_old(const Table& table, const StoredColumn& column, const RowImage& row,
                                std::string& to);
  [[nodiscard]] bool append_new_lob(const Table& table, const StoredColumn& column, std::string_view stored,
                                    std::string& to);

  LobStore& lobs_;
  std::string content_;
  std::vector<LobId> written_lobs_;
};

}  // namespace tc::oracle
