#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/schema.h"

namespace tc::lake {

enum class CatalogType : std::uint8_t { none, rest, hive };

/// What a catalog calls a table.
struct CatalogName {
  std::vector<std::string> levels;
  std::string table;

  /// For people. Differs whenever the names do.
  [[nodiscard]] std::string text() const;
};

struct CatalogOptions {
  CatalogType type = CatalogType::none;
  std::string uri;
  /// Its levels are joined by dots.
  std::string name_space = "{schema}";
  std::string warehouse;
  std::string token;
  std::string credential;
  std::string token_uri;
  std::string scope;

  [[nodiscard]] CatalogName name_of(const TableName& table) const;
};

}  // namespace tc::lake
