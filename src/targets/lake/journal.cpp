#include "targets/lake/journal.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>

#include "io/file.h"
#include "io/side_by_side.h"

namespace tc::lake {
namespace {

constexpr int kFormatVersion = 1;

std::string bytes_of_entry(nlohmann::json entry) {
  entry["format_version"] = kFormatVersion;
  entry["write"] = unique_name();
  return entry.dump();
}

}  // namespace

std::string Journal::key(std::int64_t number) const { return std::format("{}{:020}", folder_, number); }

std::vector<std::int64_t> Journal::numbers() {
  numbers_.clear();
  for (const std::string& name : store_.list(folder_)) {
    if (std::int64_t number = 0; absl::SimpleAtoi(name, &number)) numbers_.push_back(number);
  }
  return numbers_;
}

nlohmann::json Journal::read(std::int64_t number) const {
  const std::optional<std::string> bytes = store_.get(key(number));
  if (!bytes) return nullptr;
  auto entry = nlohmann::json::parse(*bytes, nullptr, /*allow_exceptions=*/false);
  if (!entry.is_object() || entry["format_version"] != kFormatVersion) {
    throw Error(ErrorKind::needs_operator,
                std::format("{} is damaged, or is of a later release.", store_.url(key(number))),
                "Use the release of TwinCommit that wrote it, or restore the file.");
  }
  return entry;
}

bool Journal::add(std::int64_t number, nlohmann::json entry, bool replaces_earlier) {
  if (!store_.create(key(number), bytes_of_entry(std::move(entry)))) return false;
  // A writer that slept can take a number that has since been used and removed. Then so were those before it.
  const std::vector outdated(
      numbers_.begin(), replaces_earlier ? std::ranges::lower_bound(numbers_, number) : numbers_.begin());
  side_by_side(1 + outdated.size(), store_.requests_at_once(), [&](std::size_t at) {
    if (at == 0) std::ignore = numbers();
    if (at > 0) store_.remove(key(outdated[at - 1]));
  });
  std::erase_if(numbers_, [&](std::int64_t one) { return std::ranges::binary_search(outdated, one); });
  return !numbers_.empty() && numbers_.back() == number;
}

bool Journal::add_after(std::int64_t last, nlohmann::json entry, bool replaces_earlier) {
  return (last == 0 || store_.exists(key(last))) && add(last + 1, std::move(entry), replaces_earlier);
}

bool Journal::add_first(std::int64_t number, nlohmann::json entry) {
  if (!store_.create(key(number), bytes_of_entry(std::move(entry)))) return false;
  if (numbers() == std::vector{number}) return true;
  store_.remove(key(number));
  return false;
}

void Journal::overwrite(std::int64_t number, nlohmann::json entry) const {
  store_.put(key(number), bytes_of_entry(std::move(entry)));
}

void Journal::clear() {
  for (const std::int64_t number : numbers()) store_.remove(key(number));
  store_.remove(folder_);
}

Error overtaken(const std::string& what) {
  return {ErrorKind::transient, std::format("Another instance has written {}.", what),
          "Nothing: this instance commits no more until it has read that, and owns the pipeline again."};
}

}  // namespace tc::lake
