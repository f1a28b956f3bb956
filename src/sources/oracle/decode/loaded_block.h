// A whole block that a direct-path load wrote, with no undo: a 19.1. All of this throws Malformed.
#pragma once

#include "sources/oracle/decode/piece.h"

namespace tc::oracle {

class LoadedBlock {
 public:
  explicit LoadedBlock(Fields fields);

  /// Else it is a page of a LOB.
  [[nodiscard]] bool is_data() const { return is_data_; }
  [[nodiscard]] ObjectId data_object() const { return dialect_.u32(image_, is_data_ ? 4 : 0); }
  [[nodiscard]] std::string_view image() const { return image_; }

  /// These are for data.
  [[nodiscard]] bool has_rows() const { return byte_at(image_, 0) == 1; }
  /// That of its first entry, which need not be a transaction's.
  [[nodiscard]] Xid xid() const { return dialect_.xid(image_, 24); }
  void for_each_row(Dba block, bool has_row_scn, OnPackedRow visit) const;

 private:
  Dialect dialect_;
  std::string_view image_;
  bool is_data_;
};

}  // namespace tc::oracle
