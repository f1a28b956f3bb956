#include "targets/lake/state.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "io/side_by_side.h"
#include "targets/lake/requests.h"

namespace tc::lake {

using Json = nlohmann::json;

namespace {

/// How many entries may follow a whole one. Each lists them all, and pays for a share of the next whole one.
std::size_t most_partial_entries(std::size_t tables) {
  const auto balanced = static_cast<std::size_t>(5 * std::sqrt(tables));
  return std::min(tables, std::max<std::size_t>(50, balanced));
}

Json json_of(const TableRecord& record, Position position, std::int64_t generation) {
  return {{"schema", record.name.schema},
          {"table", record.name.table},
          {"state", to_string(record.state)},
          {"reason", record.reason},
          {"fix", record.fix},
          {"copies", record.copies},
          {"rows_copied", record.rows_copied},
          {"copied_at", record.copied_at.text()},
          {"definition", record.definition},
          {"last_change", record.last_change},
          {"lineage", record.lineage},
          {"resyncs_served", record.resyncs_served},
          {"position", position.text()},
          {"generation", generation}};
}

TableRecord record_of(const Json& json) {
  return {.name = {.schema = json.at("schema"), .table = json.at("table")},
          .state = parse_table_state(json.at("state").get<std::string>()),
          .reason = json.at("reason"),
          .fix = json.at("fix"),
          .copies = json.at("copies"),
          .rows_copied = json.at("rows_copied"),
          .copied_at = Position::parse(json.at("copied_at").get<std::string>()),
          .definition = json.at("definition"),
          .last_change = json.at("last_change"),
          .lineage = json.at("lineage"),
          .resyncs_requested = json.at("resyncs_served"),
          .resyncs_served = json.at("resyncs_served")};
}

Journal states(ObjectStore& store, const Options& options) {
  return {store, options.state_folder() + "state/"};
}

}  // namespace

LakeState::LakeState(ObjectStore& store, const Options& options)
    : store_(store), options_(options), journal_(states(store, options)) {
  // The owner removes entries as it goes.
  for (int tries = 0; !try_read(); ++tries) {
    if (tries < 10) continue;
    throw Error(ErrorKind::corrupt,
                "Part of the pipeline's state is missing from " + store.url(options.state_folder()) + '.',
                "Restore it, or remove that folder and start the pipeline anew under another target.path.");
  }
}

bool LakeState::is_stored(ObjectStore& store, const Options& options) {
  return !states(store, options).numbers().empty();
}

bool LakeState::try_read() {
  const std::vector<std::int64_t> numbers = journal_.numbers();
  if (numbers.empty()) return true;
  number_ = numbers.back();
  // From the last one back to a whole one.
  std::vector<Json> entries(numbers.size());
  side_by_side(entries.size(), kRequestsAtOnce, [&](std::size_t back) {
    entries[back] = journal_.read(number_ - static_cast<std::int64_t>(back));
  });
  const auto whole = std::ranges::find_if(
      entries, [](const Json& entry) { return entry.is_null() || entry.at("is_whole") != false; });
  if (whole == entries.end() || whole->is_null()) return false;
  entries.erase(whole + 1, entries.end());

  const Json& last = entries.front();
  pipeline = last.at("pipeline");
  epoch = last.at("epoch");
  era = last.at("era");
  layout = last.at("layout");
  checkpoint = {.position = Position::parse(last.at("position").get<std::string>()),
                .resume = last.at("resume")};
  for (const Json& entry : entries | std::views::reverse) {
    for (const Json& table : entry.at("tables")) {
      const TableRecord record = record_of(table);
      records[record.name] = record;
      positions[record.name] = Position::parse(table.at("position").get<std::string>());
      generations[record.name] = table.value("generation", std::int64_t{0});
    }
  }
  since_whole_ = entries.size() - 1;
  return true;
}

PipelineState LakeState::pipeline_state() const {
  if (records.empty()) return {.checkpoint = checkpoint};
  std::map<TableName, TableRecord> all = records;
  for (const TableRecord& request : Requests(store_, options_).waiting()) {
    if (const auto found = all.find(request.name); found != all.end()) {
      found->second.resyncs_requested = std::max(found->second.resyncs_requested, request.resyncs_requested);
    }
  }
  return {.checkpoint = checkpoint, .tables = all | std::views::values | std::ranges::to<std::vector>()};
}

void LakeState::save(std::span<const TableName> changed) {
  const bool is_whole = !exists() || 2 * changed.size() >= records.size() ||
                        ++since_whole_ >= most_partial_entries(records.size());
  Json tables = Json::array();
  const auto add = [&](const TableName& name) {
    tables.push_back(json_of(records.at(name), positions[name], generations[name]));
  };
  if (is_whole) {
    std::ranges::for_each(records | std::views::keys, add);
  } else {
    std::ranges::for_each(std::set(changed.begin(), changed.end()), add);
  }
  Json entry{{"pipeline", pipeline},
             {"epoch", epoch},
             {"era", era},
             {"layout", layout},
             {"position", checkpoint.position.text()},
             {"resume", checkpoint.resume},
             {"is_whole", is_whole},
             {"tables", std::move(tables)}};
  require_saved();
  try {
    if (!journal_.add_after(number_, std::move(entry), is_whole)) throw overtaken("the pipeline's state");
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
  ++number_;
  if (is_whole) since_whole_ = 0;
}

void LakeState::remove() {
  Requests(store_, options_).remove_served({});
  // One entry is removed in one step.
  if (exists()) save(records | std::views::keys | std::ranges::to<std::vector>());
  journal_.clear();
  number_ = 0;
}

}  // namespace tc::lake
