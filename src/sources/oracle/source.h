#pragma once

#include <memory>

#include "connector/source.h"
#include "sources/oracle/options.h"

namespace tc::oracle {

[[nodiscard]] std::unique_ptr<Source> make_source(Options options);

/// A file for Options::dictionary, from the server of Options::url.
[[nodiscard]] std::string export_dictionary(const Options& options);

}  // namespace tc::oracle
