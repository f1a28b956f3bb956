#include "targets/lake/delta/snapshot.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arrow/util/uri.h>

#include <format>
#include <ranges>
#include <regex>

#include "io/clock.h"
#include "targets/lake/delta/checkpoint_file.h"
#include "targets/lake/delta/deletion_vector.h"

namespace tc::lake {
namespace {

/// Tells one version of a file from another.
std::string identity_of(const Json& action) {
  const Json vector = action.value("deletionVector", Json());
  if (vector.is_null()) return file_name_of(action);
  return std::format("{} {}@{}", file_name_of(action), vector.value("pathOrInlineDv", ""),
                     vector.value("offset", Json()).dump());
}

/// How long tombstones are kept. Only a setting in days or less can shorten the default.
std::int64_t retention_ms(const Json& metadata) {
  const std::string setting =
      metadata.value("configuration", Json::object()).value("delta.deletedFileRetentionDuration", "7 days");
  static const std::regex pattern(R"((?:interval +)?(\d{1,5}) +(hour|day|week)s?)", std::regex::icase);
  std::smatch match;
  if (!std::regex_match(setting, match, pattern)) return (24h * 365) / 1ms;
  const int unit = std::tolower(*match[2].first);
  return std::stoll(match.str(1)) * (unit == 'h' ? 1 : 24) * (unit == 'w' ? 7 : 1) * (1h / 1ms);
}

}  // namespace

std::string file_name_of(const Json& action) {
  return arrow::util::UriUnescape(action.at("path").get_ref<const std::string&>());
}

std::string vector_file_of(const Json& action) {
  const Json vector = action.value("deletionVector", Json());
  if (vector.is_null() || vector.at("storageType") != "u") return {};
  return deletion_vector_path(vector.at("pathOrInlineDv").get<std::string>());
}

void DeltaSnapshot::apply(const Json& action) {
  for (const auto& [type, body] : action.items()) {
    if (type == "protocol") protocol = body;
    if (type == "metaData") metadata = body;
    if (type == "txn") transactions[body.at("appId")] = body;
    if (type == "add") adds[file_name_of(body)] = body;
    if (type == "remove") {
      // The same commit may already have added the file again, with another deletion vector.
      const auto live = adds.find(file_name_of(body));
      if (live != adds.end() && identity_of(live->second) == identity_of(body)) adds.erase(live);
      if (!keeps_tombstones) continue;
      for (const std::string& name : {file_name_of(body), vector_file_of(body)}) {
        if (name.empty()) continue;
        Json& last = tombstones[name];
        if (last.is_null() || last["deletionTimestamp"] <= body.value("deletionTimestamp", Json()))
          last = body;
      }
    }
  }
}

std::string DeltaFiles::commit_key(std::int64_t version) const {
  return std::format("{}{:020}.json", folder_, version);
}

std::optional<std::vector<Json>> DeltaFiles::read_commit(std::int64_t version) const {
  const std::optional<std::string> bytes = store_.get(commit_key(version));
  if (!bytes) return std::nullopt;
  std::vector<Json> actions;
  for (const std::string_view line : absl::StrSplit(*bytes, '\n', absl::SkipWhitespace())) {
    if (actions.emplace_back(Json::parse(line, nullptr, /*allow_exceptions=*/false)).is_object()) continue;
    throw Error(ErrorKind::corrupt, store_.url(commit_key(version)) + " is damaged.",
                "Restore it, or remove the table's folder to have it copied again.");
  }
  return actions;
}

void DeltaFiles::read_checkpoint(DeltaSnapshot& snapshot) const {
  // The hint spares a listing. It can be missing, torn or stale.
  Json hint =
      Json::parse(store_.get(folder_ + "_last_checkpoint").value_or(""), nullptr, /*allow_exceptions=*/false);
  if (hint.is_object() && hint["version"].is_number() && store_.exists(commit_key(hint["version"]))) {
    const std::int64_t version = hint["version"];
    if (read_parts({std::format("{:020}.checkpoint.parquet", version)}, version, snapshot)) return;
  }

  const std::vector<std::string> names = store_.list(folder_);
  for (const auto& [version, parts] : checkpoints_in(names) | std::views::reverse) {
    if (read_parts(parts, version, snapshot)) return;
  }
  if (std::ranges::any_of(names, [](const std::string& name) { return name.ends_with(".json"); }) &&
      !store_.exists(commit_key(0))) {
    throw Error(ErrorKind::corrupt,
                std::format("{} has neither its first commit nor a classic checkpoint.", store_.url(folder_)),
                "Remove the table's folder to have it copied again, or change target.path.");
  }
}

std::map<std::int64_t, std::vector<std::string>> DeltaFiles::checkpoints_in(
    const std::vector<std::string>& names) {
  static const std::regex pattern(R"(0(\d{19})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet)");
  std::map<std::pair<std::int64_t, std::size_t>, std::vector<std::string>> found;
  std::map<std::int64_t, std::vector<std::string>> whole;
  for (const std::string& name : names) {
    std::smatch match;
    if (!std::regex_match(name, match, pattern)) continue;
    const std::pair key(std::stoll(match.str(1)), match[2].matched ? std::stoul(match.str(2)) : 1);
    found[key].push_back(name);
    if (found[key].size() == key.second) whole[key.first] = found[key];
  }
  return whole;
}

bool DeltaFiles::read_parts(const std::vector<std::string>& names, std::int64_t version,
                            DeltaSnapshot& snapshot) const {
  for (const std::string& name : names) {
    std::optional<std::string> bytes = store_.get(folder_ + name);
    if (!bytes) {
      snapshot = {.keeps_tombstones = snapshot.keeps_tombstones};
      return false;
    }
    read_checkpoint_file(std::move(*bytes), [&](const Json& action) { snapshot.apply(action); });
  }
  snapshot.version = version;
  return true;
}

void DeltaFiles::write_checkpoint(std::int64_t version, std::int64_t cutoff_ms) const {
  DeltaSnapshot snapshot{.keeps_tombstones = true};
  read_checkpoint(snapshot);
  if (snapshot.version >= version) return;
  while (snapshot.version < version) {
    const auto actions = read_commit(++snapshot.version);
    if (!actions) return;
    for (const Json& action : *actions) snapshot.apply(action);
  }

  std::vector<Json> actions{{{"protocol", snapshot.protocol}}, {{"metaData", snapshot.metadata}}};
  for (const Json& transaction : snapshot.transactions | std::views::values)
    actions.push_back({{"txn", transaction}});
  const auto add_file_action = [&](const char* type, Json& body) {
    body["dataChange"] = false;
    actions.push_back({{type, std::move(body)}});
  };
  std::set<std::string> written;
  for (Json& add : snapshot.adds | std::views::values) {
    written.insert(identity_of(add));
    add_file_action("add", add);
  }
  cutoff_ms = std::max(cutoff_ms, now_ms() - retention_ms(snapshot.metadata));
  for (Json& tombstone : snapshot.tombstones | std::views::values) {
    if (tombstone["deletionTimestamp"] > cutoff_ms && written.insert(identity_of(tombstone)).second)
      add_file_action("remove", tombstone);
  }
  if (!store_.create(std::format("{}{:020}.checkpoint.parquet", folder_, version), checkpoint_file(actions)))
    return;
  store_.put(folder_ + "_last_checkpoint", Json{{"version", version}, {"size", actions.size()}}.dump());
}

void DeltaFiles::expire(std::int64_t version, std::int64_t cutoff_ms, FileUses& uses) const {
  // The version that was current at the cutoff.
  std::int64_t oldest = -1;
  for (; const auto actions = read_commit(version); --version) {
    for (const Json& action : *actions) {
      if (oldest < 0 && action.value("/commitInfo/timestamp"_json_pointer, INT64_MAX) <= cutoff_ms)
        oldest = version;
    }
    for (const Json& action : *actions) {
      if (!action.contains("remove")) continue;
      (oldest < 0 ? uses.needed : uses.expired)
          .insert({file_name_of(action.at("remove")), vector_file_of(action.at("remove"))});
    }
  }

  const std::vector<std::string> names = store_.list(folder_);
  const auto checkpoints = checkpoints_in(names);
  const auto later = checkpoints.upper_bound(oldest);
  if (later == checkpoints.begin()) return;
  for (const std::string& name : names) {
    if (absl::SimpleAtoi(name.substr(0, name.find('.')), &version) && version < std::prev(later)->first)
      store_.remove(folder_ + name);
  }
}

}  // namespace tc::lake
