// The sources whose log we decode ourselves, through a server or from files alone.
#pragma once

#include "agent/settings.h"
#include "cli/config_section.h"
#include "sources/db2/options.h"
#include "sources/oracle/options.h"
#include "sources/sqlserver/options.h"

namespace tc {

[[nodiscard]] mssql::Options read_sqlserver_source(const ConfigSection& section, const Settings& settings);
[[nodiscard]] oracle::Options read_oracle_source(const ConfigSection& section, const Settings& settings);
[[nodiscard]] db2::Options read_db2_source(const ConfigSection& section, const Settings& settings);

}  // namespace tc
