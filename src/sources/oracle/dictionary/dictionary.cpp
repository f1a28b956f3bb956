#include "sources/oracle/dictionary/dictionary.h"

#include <utility>

namespace tc::oracle {

const SysTable& SysTable::of(Sys table) {
  constexpr SysField kName{"NAME", "name"};
  constexpr SysField kObject{"OBJ#", "obj"};
  constexpr SysField kData{"DATAOBJ#", "data-obj"};
  constexpr SysField kType{"TYPE#", "type"};
  constexpr SysField kFlags{"FLAGS", "flags"};
  constexpr SysField kProperty{"PROPERTY", "property"};
  constexpr SysField kInternal{"INTCOL#", "int-col"};
  constexpr SysField kConstraint{"CON#", "con"};
  constexpr SysField kTs{"TS#", "ts"};
  constexpr SysField kBase{"BO#", "bo"};
  constexpr SysField kLob{"LOBJ#", "l-obj"};
  static const std::array<SysTable, kSysTables> tables{{
      {"USER$", "sys-user", {{"USER#", "user"}, {"SPARE1", "spare1"}}, kName},
      {"OBJ$", "sys-obj", {kObject, kData, {"OWNER#", "owner"}, kType, kFlags}, kName},
      {"TAB$",
       "sys-tab",
       {kObject, kData, kTs, {"CLUCOLS", "clu-cols"}, kFlags, kProperty, {"BLKCNT", "blk-cnt"}}},
      {"COL$",
       "sys-col",
       {kObject,
        {"COL#", "col"},
        {"SEGCOL#", "seg-col"},
        kInternal,
        kType,
        {"LENGTH", "length"},
        {"PRECISION#", "precision"},
        {"SCALE", "scale"},
        {"CHARSETFORM", "charset-form"},
        {"CHARSETID", "charset-id"},
        {"NULL$", "null"},
        kProperty},
       kName},
      {"CDEF$", "sys-cdef", {kObject, kConstraint, kType, {"ENABLED", "enabled"}, {"DEFER", "defer"}}},
      {"CCOL$", "sys-ccol", {kObject, kConstraint, kInternal, {"POS#", "pos"}}},
      {"TABPART$", "sys-tabpart", {kBase, kObject, kData}},
      {"TABCOMPART$", "sys-tabcompart", {kBase, kObject, kData}},
      {"TABSUBPART$", "sys-tabsubpart", {{"POBJ#", "p-obj"}, kObject, kData}},
      {"LOB$", "sys-lob", {kObject, kInternal, kLob, kFlags}},
      {"LOBFRAG$", "sys-lob-frag", {{"PARENTOBJ#", "parent-obj"}, {"FRAGOBJ#", "frag-obj"}}},
      {"LOBCOMPPART$", "sys-lob-comp-part", {kLob, {"PARTOBJ#", "part-obj"}}},
      {"TS$", "sys-ts", {kTs, kFlags}, kName},
      {"ECOL$",
       "sys-ecol",
       {{"TABOBJ#", "tab-obj"}, {"COLNUM", "col-num"}, {"GUARD_ID", "guard-id"}},
       {"BINARYDEFVAL", "default"}},
  }};
  return tables.at(std::to_underlying(table));
}

void Dictionary::put(Sys table, SysRow row) {
  erase(table, row.address);
  Rows& rows = tables_.at(std::to_underlying(table));
  const std::pair key(row[0], row.address);
  rows.firsts[key.second] = key.first;
  rows.by_first[key] = std::move(row);
}

void Dictionary::erase(Sys table, RowAddress address) {
  Rows& rows = tables_.at(std::to_underlying(table));
  if (const auto first = rows.firsts.extract(address)) rows.by_first.erase({first.mapped(), address});
}

const SysRow* Dictionary::at(Sys table, RowAddress address) const {
  const Rows& rows = tables_.at(std::to_underlying(table));
  const auto first = rows.firsts.find(address);
  return first == rows.firsts.end() ? nullptr : &rows.by_first.at({first->second, address});
}

std::vector<const SysRow*> Dictionary::find(Sys table, std::int64_t first) const {
  const auto& rows = tables_.at(std::to_underlying(table)).by_first;
  std::vector<const SysRow*> found;
  for (auto at = rows.lower_bound({first, {}}); at != rows.end() && at->first.first == first; ++at)
    found.push_back(&at->second);
  return found;
}

const SysRow* Dictionary::find_one(Sys table, std::int64_t first) const {
  const std::vector<const SysRow*> found = find(table, first);
  return found.empty() ? nullptr : found.front();
}

std::vector<const SysRow*> Dictionary::all(Sys table) const {
  std::vector<const SysRow*> found;
  for (const auto& [key, row] : tables_.at(std::to_underlying(table)).by_first) found.push_back(&row);
  return found;
}

}  // namespace tc::oracle
