#include "targets/lake/catalog_options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <format>

namespace tc::lake {
namespace {

bool is_word_letter(char letter) {
  return absl::ascii_isalnum(static_cast<unsigned char>(letter)) || letter == '_';
}

/// Web servers refuse the others in a path, however they are encoded, or take them for separators.
bool suits_url(char letter) {
  return !absl::ascii_iscntrl(static_cast<unsigned char>(letter)) &&
         !std::string_view("/\\%").contains(letter);
}

std::string escaped(std::string_view name, bool (*is_kept)(char)) {
  const bool is_dot_segment = name == "." || name == "..";
  std::string result;
  for (const char letter : name) {
    result += is_kept(letter) && !is_dot_segment ? std::string(1, letter)
                                                 : std::format("_{:02x}", static_cast<unsigned char>(letter));
  }
  return result;
}

std::string quoted_if_unclear(const std::string& name) {
  if (name.find_first_of(".`") == std::string::npos) return name;
  return '`' + absl::StrReplaceAll(name, {{"`", "``"}}) + '`';
}

}  // namespace

std::string CatalogName::text() const {
  std::string result;
  for (const std::string& level : levels) result += quoted_if_unclear(level) + '.';
  return result + quoted_if_unclear(table);
}

CatalogName CatalogOptions::name_of(const TableName& table) const {
  const auto adapted = [&](std::string_view name) {
    return type == CatalogType::hive ? escaped(absl::AsciiStrToLower(name), is_word_letter)
                                     : escaped(name, suits_url);
  };
  CatalogName name{.table = adapted(table.table)};
  for (const std::string_view level : absl::StrSplit(name_space, '.'))
    name.levels.push_back(adapted(absl::StrReplaceAll(level, {{"{schema}", table.schema}})));
  return name;
}

}  // namespace tc::lake
