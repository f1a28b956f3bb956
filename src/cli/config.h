#pragma once

#include <filesystem>
#include <string>
#include <variant>

#include "agent/settings.h"
#include "connector/masking/rules.h"
#include "observe/http.h"
#include "sources/postgres/options.h"
#include "targets/lake/options.h"
#include "targets/postgres/options.h"

namespace tc {

struct Config {
  Settings settings;
  pgsource::Options source;
  ColumnRules columns;
  std::variant<pgtarget::Options, lake::Options> target;
  Address metrics;
};

/// Both throw `usage`. `file` names the text in errors.
[[nodiscard]] Config parse_config(const std::string& text, const std::string& file);
[[nodiscard]] Config load_config(const std::filesystem::path& file);

}  // namespace tc
