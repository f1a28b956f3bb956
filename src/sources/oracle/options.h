#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "connector/table_filter.h"

namespace tc::oracle {

/// Has either a URL, or files and a dictionary.
struct Options {
  std::string url;
  std::string password;
  /// Oracle's libclntsh. Empty for the one that the loader finds.
  std::string client_library;
  /// From the start of a path on the server to what it is here.
  std::map<std::string, std::string> path_map;
  /// Globs.
  std::vector<std::string> files;
  std::filesystem::path dictionary;
  TableFilter tables;
  /// Of `source.columns`.
  bool has_column_rules = false;
  std::filesystem::path spill_dir;
  std::size_t max_txn_memory_bytes = 0;
};

}  // namespace tc::oracle
