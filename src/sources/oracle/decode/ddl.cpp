#include "sources/oracle/decode/ddl.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>

namespace tc::oracle {
namespace {

constexpr std::uint16_t kCreateTable = 1;
constexpr std::uint16_t kDropTable = 12;
constexpr std::uint16_t kAlterTable = 15;
constexpr std::uint16_t kTruncateTable = 85;

bool is_in_word(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return absl::ascii_isalnum(byte) || byte >= 0x80 || letter == '_' || letter == '$' || letter == '#';
}

/// The length of the word, quotation, comment or other character at the start.
std::size_t token_bytes(std::string_view text) {
  const auto through = [&](std::string_view end, std::size_t from) {
    const std::size_t at = text.find(end, from);
    return at == std::string_view::npos ? text.size() : at + end.size();
  };
  if (text.starts_with('"') || text.starts_with('\'')) return through(text.substr(0, 1), 1);
  if (text.starts_with("--")) return through("\n", 2);
  if (text.starts_with("/*")) return through("*/", 2);
  return std::max<std::size_t>(
      1, static_cast<std::size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin()));
}

}  // namespace

void Ddl::add(const Vector& vector, std::vector<Ddl>& statements) {
  const Dialect& dialect = vector.dialect();
  const Fields& fields = vector.fields();
  const std::string_view header = fields.peek();
  const std::uint16_t kind = dialect.u16(header, 16);
  const bool is_internal = kind >= 4 && kind <= 10 && kind != 7;
  if (is_internal) return;
  const auto text_in = [&](std::size_t number) {
    const std::string_view text = fields.left() < number ? "" : fields[number];
    return text.substr(0, text.size() - (text.ends_with('\0') ? 1 : 0));
  };
  if (dialect.u16(header, 18) > 1) {
    if (!statements.empty()) statements.back().text_ += text_in(2);
    return;
  }
  Ddl& ddl = statements.emplace_back();
  ddl.command_ = dialect.u16(header, 12);
  ddl.text_ = text_in(8);
  if (fields.left() >= 12 && fields[12].size() >= 4) ddl.object_ = dialect.u32(fields[12], 0);
}

bool Ddl::truncates_table() const { return command_ == kTruncateTable && !says("ALTER"); }

bool Ddl::alters_table() const {
  return command_ == kAlterTable || (command_ == kTruncateTable && says("ALTER"));
}

bool Ddl::creates_table() const { return command_ == kCreateTable; }

bool Ddl::drops_table() const { return command_ == kDropTable; }

bool Ddl::drops_columns() const {
  if (!alters_table()) return false;
  bool follows_drop = false;
  for (std::string_view rest = text_; !rest.empty();) {
    const std::string token = absl::AsciiStrToUpper(rest.substr(0, token_bytes(rest)));
    rest.remove_prefix(token.size());
    if (absl::StripAsciiWhitespace(token).empty() || token.starts_with("--") || token.starts_with("/*"))
      continue;
    if (follows_drop && (token == "(" || token == "COLUMN" || token == "COLUMNS" || token == "UNUSED"))
      return true;
    follows_drop = token == "DROP";
  }
  return false;
}

bool Ddl::only_moves() const {
  // INCLUDING ROWS filters them.
  return alters_table() && says("MOVE") && !says("INCLUDING") && !says("EXCHANGE") && !says("TRUNCATE") &&
         !says("DROP");
}

bool Ddl::says(std::string_view word) const {
  for (std::string_view rest = text_; !rest.empty();) {
    const std::string_view token = rest.substr(0, token_bytes(rest));
    if (absl::EqualsIgnoreCase(token, word)) return true;
    rest.remove_prefix(token.size());
  }
  return false;
}

}  // namespace tc::oracle
