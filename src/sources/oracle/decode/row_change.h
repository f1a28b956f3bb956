// Puts the changes to a row's pieces together. All of this throws Malformed.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sources/oracle/decode/piece.h"

namespace tc::oracle {

/// What is known of a stored row, by position.
class RowImage {
 public:
  enum class Origin : std::uint8_t {
    unknown,
    /// It was only logged beside the change.
    logged,
    /// The change wrote it, or wrote over it.
    changed,
  };
  struct Value {
    /// Empty for NULL.
    std::string_view bytes;
    Origin origin = Origin::unknown;
  };

  [[nodiscard]] Value operator[](std::size_t position) const {
    if (position < values_.size() && values_[position].origin != Origin::unknown) return values_[position];
    return {.origin = position >= end_ ? Origin::logged : Origin::unknown};
  }
  /// Past the last position that was set.
  [[nodiscard]] std::size_t size() const { return values_.size(); }

  void clear() {
    values_.clear();
    end_ = SIZE_MAX;
  }
  void set(std::size_t position, Value value) {
    if (position >= values_.size()) values_.resize(position + 1);
    values_[position] = value;
  }
  /// What is not set from there on is NULL.
  void end_at(std::size_t position) { end_ = position; }
  void assign(std::span<const PieceValue> whole_row);

 private:
  std::vector<Value> values_;
  std::size_t end_ = SIZE_MAX;
};

struct RowChange {
  Statement statement{};
  RowAddress address;
  /// Not for an insert.
  RowImage before;
  /// Not for a delete.
  RowImage after;
};

using OnRowChange = absl::FunctionRef<void(const RowChange&)>;

/// Takes the surviving piece changes of one transaction, in order.
class RowAssembler {
 public:
  /// Calls `visit` for each row that this one completes.
  void add(ObjectId object, const Fields& undo, const Fields& redo, OnRowChange visit);
  /// For a change to an index that holds a table's rows, whose first `key_columns` are its key.
  void add_indexed(std::uint8_t code, Fields undo, Fields redo, std::size_t key_columns, OnRowChange visit);
  /// Forgets all. Returns the objects of which a row was left unfinished.
  [[nodiscard]] std::vector<ObjectId> finish();

 private:
  /// A trigger's changes can come between a row's lock and its update.
  struct Unfinished {
    ObjectId object = 0;
    bool changes_values = false;
    /// The fields of each piece's undo and redo.
    std::vector<std::pair<std::string, std::string>> pieces;
  };

  void assemble(std::span<const Piece> pieces, OnRowChange visit);
  /// The values of one kind from all pieces, with split ones joined. Lasts until the next row.
  template <class Values>
  std::span<const PieceValue> gather(std::span<const Piece> pieces, Values values_of);

  Piece piece_;
  RowChange change_;
  std::vector<Unfinished> unfinished_;
  std::vector<PieceValue> gathered_;
  std::deque<std::string> joined_;
};

}  // namespace tc::oracle
