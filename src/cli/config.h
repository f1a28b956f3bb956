#pragma once

#include <filesystem>
#include <string>
#include <variant>

#include "agent/settings.h"
#include "connector/masking/rules.h"
#include "observe/http.h"
#include "sources/db2/options.h"
#include "sources/oracle/options.h"
#include "sources/postgres/options.h"
#include "sources/sqlserver/options.h"
#include "targets/lake/options.h"
#include "targets/postgres/options.h"

namespace tc {

struct Config {
  Settings settings;
  std::variant<pgsource::Options, mssql::Options, oracle::Options, db2::Options> source;
  ColumnRules columns;
  std::variant<pgtarget::Options, lake::Options> target;
  Address metrics;
};

/// With `source`, the target is not read: it may be missing, and so may its secrets.
enum class Sides : std::uint8_t { both, source };

/// Both throw `usage`. `file` names the text in errors, and is empty for one that is in no file.
[[nodiscard]] Config parse_config(const std::string& text, const std::string& file,
                                  Sides sides = Sides::both);
[[nodiscard]] Config load_config(const std::filesystem::path& file, Sides sides);

}  // namespace tc
