#include "targets/postgres/options.h"

#include <absl/strings/str_replace.h>

namespace tc::pgtarget {

TableName Options::destination(const TableName& source) const {
  const auto fill = [&](const std::string& text) {
    return absl::StrReplaceAll(text, {{"{schema}", source.schema}, {"{table}", source.table}});
  };
  return {.schema = fill(pattern.schema), .table = fill(pattern.table)};
}

}  // namespace tc::pgtarget
