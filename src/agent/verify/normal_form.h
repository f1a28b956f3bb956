#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/row.h"
#include "model/schema.h"

namespace tc {

/// Gives equal values equal bytes, where a source or a target may write them in several ways. Use from one
/// thread.
class NormalForm {
 public:
  /// `schema` must outlive this.
  explicit NormalForm(const Schema& schema);

  /// Returns whether it replaced a cell. The new ones last until the next call.
  bool apply(std::span<Cell> cells);

 private:
  const Schema& schema_;
  /// Those that can have several forms.
  std::vector<std::size_t> columns_;
  std::vector<std::string> replacements_;
};

}  // namespace tc
