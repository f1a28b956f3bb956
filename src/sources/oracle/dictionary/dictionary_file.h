#pragma once

#include <filesystem>

#include "sources/oracle/dictionary/dictionary.h"

namespace tc::oracle {

/// Of JSON with a list of rows for each of the tables of Sys. Throws an Error that names the file.
[[nodiscard]] Dictionary read_dictionary(const std::filesystem::path& path);

/// What read_dictionary reads.
[[nodiscard]] std::string dictionary_text(const Dictionary& dictionary);

}  // namespace tc::oracle
