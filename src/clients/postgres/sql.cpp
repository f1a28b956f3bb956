#include "clients/postgres/sql.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <xxhash.h>

#include <format>

#include "model/bytes.h"
#include "model/value_text.h"

namespace tc::pg {

std::string identifier(std::string_view name) {
  return '"' + absl::StrReplaceAll(name, {{"\"", "\"\""}}) + '"';
}

std::string identifier(const TableName& name) {
  return identifier(name.schema) + '.' + identifier(name.table);
}

std::string literal(std::string_view text) { return '\'' + absl::StrReplaceAll(text, {{"'", "''"}}) + '\''; }

std::string output_text(std::string_view expression) {
  return std::format("CASE WHEN num_nulls({0}) = 0 THEN concat({0}) END", expression);
}

std::string computed_text(const Schema& schema) {
  std::vector<std::string> names;
  for (const Column& column : schema.computed) {
    if (column.is_virtual) continue;
    // Releases differ in the scale of some results, and encodings in what a padding counts.
    const std::string name = identifier(column.name);
    const bool is_padded = column.declared_type.starts_with("character(") && !column.shape.element;
    names.push_back(column.kind == Kind::decimal ? std::format("trim_scale({})", name)
                    : is_padded                  ? name + "::text"
                                                 : name);
  }
  return std::format("ROW({})::text", absl::StrJoin(names, ", "));
}

std::string array_text(const std::vector<std::string>& elements) {
  const auto quoted = [](std::string* to, const std::string& element) { *to += quoted_element(element); };
  return '{' + absl::StrJoin(elements, ",", quoted) + '}';
}

std::string array_text(const std::vector<Oid>& elements) { return '{' + absl::StrJoin(elements, ",") + '}'; }

std::string array_header(Oid element, std::size_t size) {
  std::string header;
  // Dimensions, flags that the server ignores, element type, length and lower bound.
  for (const std::uint32_t field : {1U, 0U, element, static_cast<std::uint32_t>(size), 1U})
    append_big_endian(header, field);
  return header;
}

std::uint32_t stable_hash(std::string_view text) { return XXH32(text.data(), text.size(), 0); }

}  // namespace tc::pg
