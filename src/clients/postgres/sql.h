#pragma once

// Users' text as SQL text. Connections keep standard_conforming_strings on and send UTF-8.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/schema.h"

namespace tc::pg {

using Oid = std::uint32_t;

constexpr std::string_view kDialect = "postgres";
/// The server cuts longer names short without a word.
constexpr std::size_t kMaxNameBytes = 63;
/// Starts the names of tables that are still being loaded.
constexpr std::string_view kStagingPrefix = "_tc_copy_";
/// What a binary COPY starts and ends with.
constexpr std::string_view kCopyHeader{"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19};
constexpr std::string_view kCopyTrailer = "\xFF\xFF";

[[nodiscard]] std::string identifier(std::string_view name);
[[nodiscard]] std::string identifier(const TableName& name);
[[nodiscard]] std::string literal(std::string_view text);
/// A column as its type's output function writes it, as the log does. A cast to text may do something else.
[[nodiscard]] std::string output_text(std::string_view expression);
/// One text of the values that a row stores in `computed` columns.
[[nodiscard]] std::string computed_text(const Schema& schema);
/// The text form of an array, for a parameter.
[[nodiscard]] std::string array_text(const std::vector<std::string>& elements);
[[nodiscard]] std::string array_text(const std::vector<Oid>& elements);
/// The start of an array's binary form. Its elements follow, packed just as cells are, and may be null.
[[nodiscard]] std::string array_header(Oid element, std::size_t size);

/// The same for the same text in every release, as it ends up in names and lock keys.
[[nodiscard]] std::uint32_t stable_hash(std::string_view text);

}  // namespace tc::pg
