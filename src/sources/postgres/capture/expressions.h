#pragma once

#include "sources/postgres/capture/chosen_table.h"

namespace tc::pgsource {

/// The expressions of generated columns, kept from one reading of the catalog to the next. Reading one takes
/// a lock, and a long one on its table would hold up all the others.
class Expressions {
 public:
  /// Gives each generated attribute of the tables its expression, and forgets all others.
  void fill(pg::Connection& connection, std::span<const ChosenTable> tables, pg::TypeCatalog& types,
            std::map<Oid, std::vector<Attribute>>& attributes);
  [[nodiscard]] bool empty() const { return by_stamp_.empty(); }

 private:
  std::map<std::string, std::string> by_stamp_;
};

}  // namespace tc::pgsource
