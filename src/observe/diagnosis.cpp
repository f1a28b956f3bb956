#include "observe/diagnosis.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "model/bytes.h"
#include "observe/json.h"
#include "observe/report.h"

namespace tc {
namespace {

/// Beyond the time for which a batch may stay open. The page has the same limits.
constexpr double kUsualLagSeconds = 30;
constexpr std::int64_t kUsualLogBytes = std::int64_t{10} * 1024 * kMiB;
constexpr std::size_t kMostTables = 20;

std::string text(const Json& object, const char* key) { return object.at(key); }

template <class T>
T number(const Json& object, const char* key) {
  return object.at(key).is_null() ? T() : object.at(key).get<T>();
}

bool is_dropped(const Json& table) { return text(table, "state") == "dropped"; }

void judge_instance(const Json& status, Findings& findings) {
  const std::string state = text(status, "state");
  if (const Json& error = status.at("error"); !error.is_null())
    findings.push_back({.cause = text(error, "cause"), .fix = text(error, "fix")});
  if (state == "stopped") {
    findings.push_back({.cause = "Nothing is running.",
                        .fix =
                            "Start `twincommit run`. If it ended by itself, its last log line says why, and "
                            "`twincommit check` tests the target too."});
  } else if (status.at("uptime_seconds").is_null()) {
    findings.push_back(
        {.cause = "The instance that owns the pipeline is not the one at metrics_addr, which stands "
                  "by or does not answer. This is from the checkpoint.",
         .fix = "For its lag, ask that instance.",
         .is_warning = true});
  } else if (state == "starting") {
    findings.push_back(
        {.cause = "The instance is starting, which can wait for the source's open transactions.",
         .fix = "Wait, or end any transactions that its log names.",
         .is_warning = true});
  } else if (state == "running" && std::ranges::all_of(status.at("tables"), is_dropped)) {
    findings.push_back({.cause = "No table matches source.tables.",
                        .fix = "Correct it. Names are case-sensitive.",
                        .is_warning = true});
  }
}

std::string progress_text(const Json& table) {
  if (table.at("copy_progress").is_null()) return {};
  std::string progress = std::format(" {:.0f}% is read", 100 * number<double>(table, "copy_progress"));
  if (!table.at("copy_seconds_left").is_null())
    progress += std::format(", and about {:.0f} s are left", number<double>(table, "copy_seconds_left"));
  return progress + '.';
}

void judge_tables(const Json& status, Findings& findings) {
  Findings behind;
  for (const Json& table : status.at("tables")) {
    const std::string state = text(table, "state");
    if (state == "streaming" || is_dropped(table)) continue;
    const std::string reason = text(table, "reason");
    const std::string fix = text(table, "fix");
    behind.push_back({.cause = std::format("{} is {}.{}{}{}", text(table, "name"), state,
                                           reason.empty() ? "" : " ", reason, progress_text(table)),
                      .fix = fix.empty() ? "Nothing: it streams once its copy is done." : fix,
                      .is_warning = state != "blocked"});
  }
  std::ranges::stable_sort(behind, {}, &Finding::is_warning);
  findings.append_range(behind | std::views::take(kMostTables));
  if (behind.size() <= kMostTables) return;
  findings.push_back({.cause = std::format("{} more tables are not streaming.", behind.size() - kMostTables),
                      .fix = "See the pipeline's status.",
                      .is_warning = true});
}

void judge_lag(const Json& earlier, const Json& later, Findings& findings) {
  const auto lag = number<double>(later, "lag_seconds");
  const auto lag_bytes = number<std::int64_t>(later, "lag_bytes");
  const double seconds = number<double>(later, "uptime_seconds") - number<double>(earlier, "uptime_seconds");
  if (lag > number<double>(later, "commit_interval_seconds") + kUsualLagSeconds && seconds > 0) {
    const double changes =
        number<double>(later.at("counters"), "changes") - number<double>(earlier.at("counters"), "changes");
    const bool moves = later.at("position") != earlier.at("position");
    findings.push_back(
        {.cause =
             std::format("It is {:.0f} s{} behind. ", lag,
                         later.at("lag_bytes").is_null() ? "" : " and " + size_text(lag_bytes)) +
             (moves ? std::format("It applies {:.0f} changes a second, and the lag is {}.", changes / seconds,
                                  lag < number<double>(earlier, "lag_seconds") ? "falling" : "rising")
                    : std::format("It has committed nothing in the last {:.0f} s.", seconds)),
         .fix =
             moves
                 ? "If the lag keeps rising, give the target more power, or split the tables among pipelines."
                 : "A large transaction may be on its way. If not, look for locks on the target's tables, "
                   "and at the source's session that sends the log.",
         .is_warning = true});
  }
  if (const auto retained = number<std::int64_t>(later, "retained_log_bytes"); retained > kUsualLogBytes) {
    findings.push_back(
        {.cause = std::format("The source keeps {} of log for this pipeline.", size_text(retained)),
         .fix = lag_bytes > retained / 2
                    ? "Let the pipeline catch up, or run `twincommit drop --yes` if it is no longer wanted."
                    : "End the oldest open transaction in the source, which holds that log.",
         .is_warning = true});
  }
}

}  // namespace

Findings diagnose(const std::string& earlier, const std::string& later) {
  const Json status = Json::parse(later);
  Findings findings;
  judge_instance(status, findings);
  judge_tables(status, findings);
  judge_lag(Json::parse(earlier), status, findings);
  std::ranges::stable_sort(findings, {}, &Finding::is_warning);
  return findings;
}

}  // namespace tc
