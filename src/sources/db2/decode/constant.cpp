#include "sources/db2/decode/constant.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

namespace tc::db2 {

std::optional<Constant> Constant::parse(std::string_view sql) {
  sql = absl::StripAsciiWhitespace(sql);
  // A default can call no function but a cast.
  while (sql.ends_with(')') && sql.find('(') < sql.find('\'')) {
    sql.remove_suffix(1);
    sql = absl::StripAsciiWhitespace(sql.substr(sql.find('(') + 1));
  }
  const std::size_t quote = sql.find('\'');
  if (quote == std::string_view::npos) return Constant{.value = std::string(sql)};
  const std::string prefix = absl::AsciiStrToUpper(sql.substr(0, quote));
  std::string_view inner = sql.substr(quote + 1);
  if (!absl::ConsumeSuffix(&inner, "'") || absl::StrReplaceAll(inner, {{"''", ""}}).contains('\''))
    return std::nullopt;
  if (prefix.empty() || prefix == "G" || prefix == "N")
    return Constant{.form = Form::text, .value = absl::StrReplaceAll(inner, {{"''", "'"}})};
  Constant constant{.form = Form::bytes};
  if ((prefix == "X" || prefix == "BX" || prefix == "GX") && absl::HexStringToBytes(inner, &constant.value))
    return constant;
  return std::nullopt;
}

}  // namespace tc::db2
