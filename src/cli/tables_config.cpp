#include "cli/tables_config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

namespace tc {
namespace {

/// As of [dbo].[Order Details].
std::string without_brackets(std::string_view pattern) {
  std::string plain;
  for (std::string_view rest = pattern; !rest.empty();) {
    std::size_t end = std::min(rest.find("]."), rest.size() - 1);
    if (rest.starts_with('[') && rest[end] == ']') {
      plain += absl::StrReplaceAll(rest.substr(1, end - 1), {{"]]", "]"}});
    } else {
      end = std::min(rest.find('.'), rest.size() - 1);
      plain += rest.substr(0, end + 1);
    }
    rest.remove_prefix(end + 1);
  }
  return plain;
}

std::vector<std::string> read_patterns(const ConfigSection& section, const std::string& key, Naming naming) {
  std::vector<std::string> patterns = section.list(key);
  for (std::string& pattern : patterns) {
    if (pattern != "*" && !pattern.contains('.')) {
      throw section.error(key, "has an entry without a schema",
                          R"(Write each as schema.table, as in "public.orders" or "public.*".)");
    }
    // Taken as one pattern it would match nothing, and an exclusion would silently not hold.
    if (const std::size_t comma = pattern.find(','); comma != std::string::npos &&
                                                     pattern.find('.', comma) != std::string::npos &&
                                                     pattern.find('.') < comma) {
      throw section.error(key, "has several tables in one entry",
                          R"(Write a list, as in ["public.a", "public.b"].)");
    }
    pattern = plain_pattern(pattern, naming, section, key);
  }
  return patterns;
}

}  // namespace

std::string plain_pattern(std::string_view pattern, Naming naming, const ConfigSection& section,
                          const std::string& key) {
  if (naming == Naming::postgres) return std::string(pattern);
  if (naming == Naming::sqlserver) return without_brackets(pattern);
  std::string plain;
  bool is_quoted = false;
  for (const char given : absl::StripAsciiWhitespace(pattern)) {
    const auto letter = static_cast<unsigned char>(given);
    if (letter == '"') {
      is_quoted = !is_quoted;
    } else if (is_quoted || absl::ascii_isascii(letter)) {
      plain += is_quoted ? given : absl::ascii_toupper(letter);
    } else {
      throw section.error(key, "has a character beyond ASCII outside double quotes",
                          R"(Quote that name, in the case that the catalog has, as in 'scott."GRÖSSE"'.)");
    }
  }
  if (is_quoted) throw section.error(key, "has a double quote that is not closed", "Close or remove it.");
  return plain;
}

TableFilter read_tables(const ConfigSection& section, Naming naming) {
  TableFilter tables{.include = read_patterns(section, "tables", naming),
                     .exclude = read_patterns(section, "exclude", naming),
                     .excludes_any_case = naming == Naming::upper_case};
  if (section.has("tables") && tables.include.empty()) {
    throw section.error("tables", "is empty", "List some tables, or remove the key to have all of them.");
  }
  return tables;
}

}  // namespace tc
