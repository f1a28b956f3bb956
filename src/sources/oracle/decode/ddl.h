// The note that a DDL statement leaves: a 24.1. What it did is told by the dictionary's rows, so its text is
// only asked what those cannot tell.
#pragma once

#include <string>
#include <vector>

#include "sources/oracle/decode/vector.h"

namespace tc::oracle {

class Ddl {
 public:
  [[nodiscard]] static Xid xid_of(const Vector& vector) {
    return vector.dialect().xid(vector.fields().peek(), 4);
  }
  /// Takes the next fragment of one of a transaction's statements. Throws Malformed.
  static void add(const Vector& vector, std::vector<Ddl>& statements);

  /// Zero if it names none.
  [[nodiscard]] ObjectId object() const { return object_; }
  [[nodiscard]] bool truncates_table() const;
  [[nodiscard]] bool alters_table() const;
  [[nodiscard]] bool creates_table() const;
  [[nodiscard]] bool drops_table() const;
  [[nodiscard]] bool drops_columns() const;
  /// Whether it may name a table of that name, beside its own.
  [[nodiscard]] bool may_name(const std::string& table) const {
    return says(table) || text_.contains('"' + table + '"');
  }
  /// It leaves all rows as they are, in new blocks.
  [[nodiscard]] bool only_moves() const;
  /// Whether it has that word, given in capitals, outside of quotes and comments.
  [[nodiscard]] bool says(std::string_view word) const;

 private:
  std::uint16_t command_ = 0;
  ObjectId object_ = 0;
  /// In the database's character set.
  std::string text_;
};

}  // namespace tc::oracle
