// The patterns that choose tables and columns.
#pragma once

#include <cstdint>
#include <string>

#include "cli/config_section.h"
#include "connector/table_filter.h"

namespace tc {

/// Whose SQL the names in a pattern are written in. Oracle and Db2 fold them to upper case.
enum class Naming : std::uint8_t { postgres, sqlserver, upper_case };

/// With its names as the source's catalog has them. Else an exclusion or a mask could silently not hold.
/// `key` is where it is given.
[[nodiscard]] std::string plain_pattern(std::string_view pattern, Naming naming, const ConfigSection& section,
                                        const std::string& key);
/// `tables` and `exclude`.
[[nodiscard]] TableFilter read_tables(const ConfigSection& section, Naming naming);

}  // namespace tc
