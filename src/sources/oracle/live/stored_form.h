// How a query gets a column's values as Oracle stores them, which is how the redo has them.
#pragma once

#include <string>
#include <string_view>

#include "clients/oci/query.h"
#include "sources/oracle/decode/value.h"

namespace tc::oracle {

struct StoredForm {
  /// For the select list.
  std::string expression;
  oci::Output output;
  /// The client has no form that keeps all of the value, so it comes as the text of DUMP.
  bool is_dumped = false;

  /// `column` is quoted.
  [[nodiscard]] static StoredForm of(const std::string& column, const ValueType& type);
};

/// The bytes that "Typ=180 Len=7: 78,7c,1,1,1,1,1" shows. Empty for NULL. Throws Malformed.
void undump(std::string_view text, TypeId type, std::string& bytes);

}  // namespace tc::oracle
