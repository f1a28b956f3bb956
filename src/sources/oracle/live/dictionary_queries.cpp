#include "sources/oracle/live/dictionary_queries.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <format>
#include <utility>

#include "model/malformed.h"
#include "sources/oracle/decode/value.h"
#include "sources/oracle/dictionary/table.h"

namespace tc::oracle {
namespace {

/// Whether a pattern can match a table of that user, judged by what comes before its first wildcard.
bool may_match(const TableFilter& filter, const std::string& user) {
  const auto bare = [](std::string_view text) { return absl::StrReplaceAll(text, {{"\"", ""}}); };
  const std::string start = bare(user) + '.';
  return filter.include.empty() || std::ranges::any_of(filter.include, [&](std::string_view pattern) {
           const std::string fixed = bare(pattern.substr(0, pattern.find('*')));
           return fixed.starts_with(start) || (has_wildcard(pattern) && start.starts_with(fixed));
         });
}

class DictionaryQueries {
 public:
  DictionaryQueries(SqlSession& session, const ServerInstance& instance, Scn scn)
      : session_(session), release_(instance.release) {
    dictionary.facts = instance.facts;
    dictionary.scn = scn;
    read(Sys::user, "", {});
    read(Sys::ts, "", {});
  }

  /// The rows of OBJ$ that meet `condition`, and all that belong to them.
  void read_objects(const std::string& condition, const std::vector<oci::Bind>& binds) {
    read(Sys::obj, " WHERE " + condition, binds);
    for (std::uint8_t index = 0; index < kSysTables; ++index) {
      const auto table = static_cast<Sys>(index);
      if (table == Sys::user || table == Sys::ts || table == Sys::obj) continue;
      read(table,
           std::format(" WHERE {} IN (SELECT OBJ# FROM SYS.OBJ$ AS OF SCN :scn WHERE {})",
                       sql_name(SysTable::of(table).numbers[0].column), condition),
           binds);
    }
  }

  Dictionary dictionary;

 private:
  void read(Sys table, std::string_view where, std::vector<oci::Bind> binds) {
    using Form = oci::Output::Form;
    const SysTable& layout = SysTable::of(table);
    oci::Query query{.sql = "SELECT ROWIDTOCHAR(ROWID)",
                     .binds = std::move(binds),
                     .outputs = {{.width = 18}},
                     .batch_rows = 500};
    for (const SysField& number : layout.numbers) {
      const bool is_lacking = release_ < 12 && number.column == "GUARD_ID";
      query.sql += ", " + (is_lacking ? "TO_NUMBER(NULL)" : sql_name(number.column));
      query.outputs.push_back({.form = Form::number});
    }
    if (!layout.bytes.column.empty()) {
      query.sql += ", " + sql_name(layout.bytes.column);
      query.outputs.push_back({.form = table == Sys::ecol ? Form::blob : Form::text, .width = 512});
    }
    query.sql += std::format(" FROM SYS.{} AS OF SCN :scn{}", layout.name, where);
    query.binds.push_back({":scn", dictionary.scn});
    session_.scan(std::move(query), [&](oci::Row values) { dictionary.put(table, sys_row(layout, values)); });
  }

  static SysRow sys_row(const SysTable& layout, oci::Row values) try {
    const std::optional<RowAddress> address = RowAddress::parse(values[0].value_or(""));
    if (!address) malformed("a ROWID is not written as one");
    SysRow row{.address = *address};
    for (const auto& number : values.subspan(1, layout.numbers.size()))
      row.numbers.push_back(number ? whole_number(*number) : SysRow::kNull);
    if (!layout.bytes.column.empty()) row.bytes = values.back().value_or("");
    return row;
  } catch (const Malformed& what) {
    throw unusable_answer(std::format("in SYS.{}, {}", layout.name, what.what()));
  }

  SqlSession& session_;
  int release_;
};

}  // namespace

Dictionary query_dictionary(SqlSession& session, const ServerInstance& instance, Scn scn,
                            const TableFilter& filter) {
  DictionaryQueries queries(session, instance, scn);
  std::vector<std::string_view> names;
  names.reserve(kSysTables);
  for (std::uint8_t table = 0; table < kSysTables; ++table) names.push_back(SysTable::of(Sys{table}).name);
  queries.read_objects(std::format("OWNER# = 0 AND NAME IN ('{}')", absl::StrJoin(names, "', '")), {});
  // Roles are in USER$ too, and a query for each would be wasted.
  for (const auto& row :
       session.rows("SELECT DISTINCT OWNER# FROM SYS.OBJ$ AS OF SCN :scn", 1, {{":scn", scn}})) {
    const SysRow* user = queries.dictionary.find_one(Sys::user, sql_number<std::int64_t>(row[0]));
    if (user != nullptr && !is_oracles_own(*user) && may_match(filter, user->bytes))
      queries.read_objects("OWNER# = :owner", {{":owner", sql_number(row[0])}});
  }
  return std::move(queries.dictionary);
}

Dictionary query_dictionary(SqlSession& session, const ServerInstance& instance, Scn scn,
                            const TableName& name) {
  DictionaryQueries queries(session, instance, scn);
  for (const SysRow* user : queries.dictionary.all(Sys::user)) {
    if (user->bytes != name.schema) continue;
    queries.read_objects(
        "OWNER# = :owner AND NAME = :name",
        {{":owner", static_cast<std::uint64_t>((*user)[field::user::id])}, {":name", name.table}});
    break;
  }
  return std::move(queries.dictionary);
}

}  // namespace tc::oracle
