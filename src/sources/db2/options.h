#pragma once

#include <filesystem>
#include <string>

#include "connector/table_filter.h"

namespace tc::db2 {

struct Options {
  std::string url;
  std::string password;
  /// IBM's libdb2. Empty for the one that the loader finds.
  std::string client_library;
  TableFilter tables;
  std::filesystem::path spill_dir;
  std::size_t max_txn_memory_bytes = 0;
  bool keeps_history = false;
  bool has_column_rules = false;
};

}  // namespace tc::db2
