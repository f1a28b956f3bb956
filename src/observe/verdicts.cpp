#include "observe/verdicts.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "observe/json.h"

namespace tc {
namespace {

Json json_of(const KeyText& key) {
  Json json = Json::object();
  for (const auto& [column, text] : key) json[column] = or_null(text);
  return json;
}

}  // namespace

std::string verdict_text(const Verdict& verdict) {
  const std::string name = verdict.table.text();
  if (verdict.result == Verdict::Result::not_compared)
    return std::format("{}: not compared. {}\n", name, verdict.reason);
  std::string lines = name + (verdict.result == Verdict::Result::equal ? ": equal" : ": differs");
  if (verdict.position) lines += std::format(", {} rows at {}", verdict.rows, *verdict.position);
  if (verdict.pending_changes > 0)
    lines += std::format(", with {} changes yet to be applied", verdict.pending_changes);
  lines += verdict.reason.empty() ? "\n" : std::format("\n  {}\n", verdict.reason);
  for (const auto& [wrong, kind] : std::views::zip(verdict.wrong, kDifferenceNames)) {
    if (wrong.count == 0) continue;
    lines += std::format("  {} {}{}\n", wrong.count, kind,
                         wrong.keys.size() == WrongRows::kMostListed ? ", among them:" : ":");
    for (const KeyText& key : wrong.keys) lines += std::format("    {}\n", dump(json_of(key)));
  }
  return lines;
}

std::string verdicts_json(std::span<const Verdict> verdicts) {
  Json tables = Json::array();
  for (const Verdict& verdict : verdicts) {
    Json table{{"name", verdict.table.text()},
               {"result", Verdict::kResultNames.at(std::to_underlying(verdict.result))},
               {"reason", verdict.reason},
               {"position", or_null(verdict.position)},
               {"rows", verdict.rows},
               {"pending_changes", verdict.pending_changes},
               {"repaired", verdict.is_repaired}};
    for (const auto& [wrong, kind] : std::views::zip(verdict.wrong, kDifferenceNames)) {
      table[std::format("{}_count", kind)] = wrong.count;
      table[kind] = wrong.keys | std::views::transform(json_of) | std::ranges::to<std::vector>();
    }
    tables.push_back(std::move(table));
  }
  const bool is_equal =
      std::ranges::all_of(verdicts, [](const Verdict& one) { return one.result == Verdict::Result::equal; });
  return dump(Json{{"equal", is_equal}, {"tables", std::move(tables)}}, 2) + '\n';
}

}  // namespace tc
