#include "targets/lake/maintenance/schedule.h"

#include <absl/strings/numbers.h>

#include <nlohmann/json.hpp>

#include "io/file.h"

namespace tc::lake {
namespace {

constexpr const char* kLast = "last";
constexpr std::string_view kRequest = ".request";
constexpr const char* kAnswer = ".answer";

}  // namespace

std::string Schedule::request() const {
  std::string ticket = unique_name();
  store_.put((folder_ + ticket).append(kRequest), ticket);
  return ticket;
}

std::optional<Findings> Schedule::take_answer(const std::string& ticket) const {
  const std::optional<std::string> answer = store_.get(folder_ + ticket + kAnswer);
  if (!answer) return std::nullopt;
  store_.remove(folder_ + ticket + kAnswer);
  Findings failures;
  for (const auto& failure : nlohmann::json::parse(*answer))
    failures.push_back({.cause = failure.at("cause"), .fix = failure.at("fix")});
  return failures;
}

std::vector<std::string> Schedule::waiting_tickets() const {
  std::vector<std::string> tickets;
  for (const std::string& name : store_.list(folder_)) {
    if (name.ends_with(kRequest)) tickets.push_back(name.substr(0, name.size() - kRequest.size()));
  }
  return tickets;
}

std::int64_t Schedule::last_done_ms() const {
  if (std::int64_t time = 0; absl::SimpleAtoi(store_.get(folder_ + kLast).value_or(""), &time)) return time;
  finish({}, {});
  return now_ms();
}

void Schedule::finish(const std::vector<std::string>& tickets, const Findings& failures) const {
  store_.put(folder_ + kLast, std::to_string(now_ms()));
  auto answer = nlohmann::json::array();
  for (const Finding& failure : failures) answer.push_back({{"cause", failure.cause}, {"fix", failure.fix}});
  for (const std::string& ticket : tickets) {
    store_.put(folder_ + ticket + kAnswer, answer.dump());
    store_.remove((folder_ + ticket).append(kRequest));
  }
}

void Schedule::remove() const {
  for (const std::string& name : store_.list(folder_)) store_.remove(folder_ + name);
  store_.remove(folder_);
}

}  // namespace tc::lake
