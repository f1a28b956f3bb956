#include "observe/report.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

namespace tc {
namespace {

using Json = nlohmann::ordered_json;

std::string size_text(std::int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (amount < 1024) return std::format("{:.{}f} {}", amount, bytes < 1024 ? 0 : 1, unit);
    amount /= 1024;
  }
  return std::format("{:.1f} TiB", amount);
}

std::string size_text(const Json& bytes) {
  return bytes.is_null() ? "unknown" : size_text(bytes.get<std::int64_t>());
}

std::string_view state_name(const Status& status) {
  return kRunStateNames.at(std::to_underlying(status.state));
}

}  // namespace

std::optional<double> lag_seconds(const Status& status) {
  if (status.behind_since_us) {
    const std::chrono::duration<double> lag = std::chrono::system_clock::now().time_since_epoch() -
                                              std::chrono::microseconds(*status.behind_since_us);
    return std::max(0.0, lag.count());
  }
  if (status.is_live && status.state == RunState::running) return 0.0;
  return std::nullopt;
}

std::string status_json(const Status& status) {
  Json tables = Json::array();
  for (const auto& [name, table] : status.tables) {
    tables.push_back({{"name", name.text()},
                      {"state", to_string(table.state)},
                      {"reason", table.reason},
                      {"fix", table.fix},
                      {"last_change", table.last_change},
                      {"copies", table.copies},
                      {"rows_copied", table.rows_copied}});
  }
  const auto or_null = [](const auto& optional) { return optional ? Json(*optional) : Json(); };
  const Json json{
      {"pipeline", status.pipeline},
      {"running", status.state != RunState::stopped},
      {"state", state_name(status)},
      {"position", or_null(status.position)},
      {"lag_bytes", or_null(status.log.lag_bytes)},
      {"lag_seconds", or_null(lag_seconds(status))},
      {"retained_log_bytes", or_null(status.log.retained_bytes)},
      {"error", status.error ? Json{{"cause", status.error->cause}, {"fix", status.error->fix}} : Json()},
      {"tables", std::move(tables)}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

bool speaks_for(const std::string& json, const std::string& pipeline) {
  Json status = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  return status.is_object() && status["pipeline"] == pipeline && status["state"] != "standby";
}

std::string status_text(const std::string& json) {
  const Json status = Json::parse(json);
  const auto text = [](const Json& value) { return value.is_null() ? "none" : value.get<std::string>(); };
  std::string lag = size_text(status.at("lag_bytes"));
  if (!status.at("lag_seconds").is_null())
    lag += std::format(", {:.1f} s", status.at("lag_seconds").get<double>());
  std::string lines =
      std::format("pipeline      {} ({})\nposition      {}\nlag           {}\nretained log  {}\n",
                  text(status.at("pipeline")), text(status.at("state")), text(status.at("position")), lag,
                  size_text(status.at("retained_log_bytes")));
  if (const Json& error = status.at("error"); !error.is_null()) {
    lines += std::format("error: {}\nfix: {}\n", text(error.at("cause")), text(error.at("fix")));
  }
  std::size_t width = 0;
  for (const Json& table : status.at("tables")) width = std::max(width, text(table.at("name")).size());
  if (width > 0) lines += std::format("\n{:<{}}  {:<11}  {:>12}\n", "table", width, "state", "rows copied");
  for (const Json& table : status.at("tables")) {
    lines += std::format("{:<{}}  {:<11}  {:>12}\n", text(table.at("name")), width, text(table.at("state")),
                         table.at("rows_copied").get<std::int64_t>());
    if (!text(table.at("reason")).empty()) lines += std::format("    {}\n", text(table.at("reason")));
    if (!text(table.at("fix")).empty()) lines += std::format("    fix: {}\n", text(table.at("fix")));
    if (text(table.at("reason")).empty() && !text(table.at("last_change")).empty())
      lines += std::format("    {}\n", text(table.at("last_change")));
  }
  return lines;
}

std::string progress_line(const Status& status) {
  std::string line = std::format("{}: {}", status.pipeline, state_name(status));
  for (std::size_t state = 0; state < kTableStateNames.size(); ++state) {
    const auto count = std::ranges::count(status.tables | std::views::values, static_cast<TableState>(state),
                                          &TableStatus::state);
    if (count > 0) line += std::format(", {} {}", count, kTableStateNames.at(state));
  }
  line += std::format(" | {} rows copied | {} changes", status.counters.copied_rows, status.counters.changes);
  if (status.log.lag_bytes) line += std::format(" | {} behind", size_text(*status.log.lag_bytes));
  return line;
}

}  // namespace tc
