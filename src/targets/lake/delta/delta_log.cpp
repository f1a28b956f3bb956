#include <algorithm>
#include <format>
#include <ranges>
#include <set>

#include "io/file.h"
#include "io/log.h"
#include "targets/lake/delta/deletion_vector.h"
#include "targets/lake/delta/metadata.h"
#include "targets/lake/delta/statistics.h"
#include "targets/lake/journal.h"
#include "targets/lake/parquet/files.h"
#include "targets/lake/table_log.h"

namespace tc::lake {
namespace {

constexpr std::int64_t kCheckpointInterval = 10;
/// Starts the names of our data files.
constexpr std::string_view kFilePrefix = "tc-";
constexpr const char* kFence = "FENCE";

class DeltaLog final : public TableLog {
 public:
  DeltaLog(ObjectStore& store, const Options& options, std::string folder)
      : store_(store),
        options_(options),
        folder_(std::move(folder)),
        application_("twincommit/" + options.pipeline),
        log_(store, folder_) {
    log_.read_checkpoint(snapshot_);
    // A checkpoint does not tell who changed the rows.
    if (snapshot_.transactions.contains(application_)) {
      for (std::int64_t version = number("/version") + 1; version <= snapshot_.version; ++version) {
        note_writer(log_.read_commit(version).value_or(std::vector<Json>()));
      }
    }
    catch_up();
    // A first copy that was cut short leaves files, and no log.
    has_other_files_ = snapshot_.version < 0 && std::ranges::any_of(
                                                    store_.list(folder_),
                                                    [](const std::string& name) {
                                                      return !name.starts_with(kFilePrefix) &&
                                                             !name.starts_with("deletion_vector_") &&
                                                             name != "_delta_log/";
                                                    });
  }

  [[nodiscard]] std::map<std::string, std::string> columns() const override {
    return stored_columns(snapshot_);
  }

  [[nodiscard]] std::string obstacle() const override {
    return has_other_files_ ? "that folder holds files, and is not a Delta table."
                            : delta_obstacle(snapshot_, options_);
  }

  [[nodiscard]] roaring::Roaring deleted_rows(const std::string& file) const override {
    const Json descriptor = snapshot_.adds.at(file).value("deletionVector", Json());
    return descriptor.is_null() ? roaring::Roaring() : read_deletion_vector(store_, folder_, descriptor);
  }

  [[nodiscard]] std::optional<std::uint64_t> rows_of(const std::string& file) const override {
    const Json statistics = snapshot_.adds.at(file).value("stats", Json());
    return statistics.is_string() ? row_count(statistics) : std::nullopt;
  }

  void begin(const Stamp& writer) override {
    const std::optional<Stamp> known = stamp_;
    catch_up();
    if (stamp_ != known || (stamp_ && stamp_->pipeline == writer.pipeline && stamp_->epoch > writer.epoch))
      throw overtaken(store_.url(folder_));
  }

  [[nodiscard]] std::string new_file_name(const Stamp& /*to*/) const override {
    return std::format("{}{}.snappy.parquet", kFilePrefix, new_uuid());
  }

  void commit(const TableCommit& commit) override {
    std::vector<Json> actions = stamp_actions("WRITE", commit.stamp, snapshot_.version + 1);
    const Json metadata = metadata_for(snapshot_, commit, options_);
    if (const Json protocol = protocol_for(snapshot_, metadata); protocol != snapshot_.protocol) {
      if (protocol.contains("writerFeatures"))
        log::info(std::format("{} has the Delta features {}.", store_.url(folder_),
                              protocol.at("writerFeatures").dump()));
      actions.push_back({{"protocol", protocol}});
    }
    if (metadata != snapshot_.metadata) actions.push_back({{"metaData", metadata}});
    add_file_actions(commit, actions);
    write(actions);
    if (snapshot_.version > 0 && snapshot_.version % kCheckpointInterval == 0)
      log_.write_checkpoint(snapshot_.version);
  }

  void fence(std::int64_t epoch) override {
    Stamp stamp = stamp_.value_or(Stamp());
    stamp.epoch = epoch;
    write(stamp_actions(kFence, stamp, number("/version")));
  }

 private:
  /// Reads the commits after the snapshot's. Returns their actions.
  std::vector<Json> catch_up() {
    std::vector<Json> all;
    while (const auto actions = log_.read_commit(snapshot_.version + 1)) {
      apply(*actions);
      all.append_range(*actions);
    }
    summarize();
    return all;
  }

  void apply(const std::vector<Json>& actions) {
    for (const Json& action : actions) snapshot_.apply(action);
    ++snapshot_.version;
    note_writer(actions);
  }

  void note_writer(const std::vector<Json>& actions) {
    bool is_ours = false;
    bool is_fence = false;
    bool changes_rows = false;
    for (const Json& action : actions) {
      for (const auto& [type, body] : action.items()) {
        if (type == "txn" && body.at("appId") == application_) is_ours = true;
        if (type == "commitInfo" && body.value("operation", Json()) == kFence) is_fence = true;
        if (type == "commitInfo" && body.value("operation", Json()) == "RESTORE") is_restored_ = true;
        if ((type == "add" || type == "remove") && body.value("dataChange", true)) changes_rows = true;
      }
    }
    if (is_ours ? !is_fence : changes_rows) has_foreign_changes_ = !is_ours;
    if (is_ours && !is_fence) is_restored_ = false;
  }

  [[nodiscard]] std::int64_t number(const char* part) const {
    const auto found = snapshot_.transactions.find(application_ + part);
    return found == snapshot_.transactions.end() ? 0 : found->second.at("version").get<std::int64_t>();
  }

  void summarize() {
    files_.clear();
    for (const auto& [name, add] : snapshot_.adds) files_[name] = {.name = name, .bytes = add.at("size")};
    if (!snapshot_.transactions.contains(application_)) return;
    stamp_ = Stamp{.pipeline = number("/id"),
                   .epoch = number("/epoch"),
                   .era = number("/era"),
                   .position = {.low = static_cast<std::uint64_t>(number(""))},
                   .next_seq = number("/seq"),
                   .whole_from_seq = number("/whole")};
  }

  /// Only `txn` actions outlast a checkpoint at every protocol version, so each part of the stamp is one.
  [[nodiscard]] std::vector<Json> stamp_actions(const char* operation, const Stamp& stamp,
                                                std::int64_t last_write) const {
    if (stamp.position != Position{.low = stamp.position.low & INT64_MAX})
      throw std::logic_error("a position has more than 63 bits");
    std::vector<Json> actions{{{"commitInfo",
                                {{"timestamp", now_ms()},
                                 {"operation", operation},
                                 {"operationParameters", Json::object()},
                                 {"engineInfo", "twincommit"},
                                 {"txnId", new_uuid()}}}}};
    const auto parts = std::to_array<std::pair<const char*, std::int64_t>>({{"", stamp.position.low},
                                                                            {"/id", stamp.pipeline},
                                                                            {"/epoch", stamp.epoch},
                                                                            {"/era", stamp.era},
                                                                            {"/seq", stamp.next_seq},
                                                                            {"/whole", stamp.whole_from_seq},
                                                                            {"/version", last_write}});
    for (const auto& [part, value] : parts) {
      actions.push_back(
          {{"txn", {{"appId", application_ + part}, {"version", value}, {"lastUpdated", now_ms()}}}});
    }
    return actions;
  }

  void add_file_actions(const TableCommit& commit, std::vector<Json>& actions) const {
    const auto remove = [&](const Json& add) {
      Json body{
          {"path", add.at("path")},       {"deletionTimestamp", now_ms()},     {"dataChange", true},
          {"extendedFileMetadata", true}, {"partitionValues", Json::object()}, {"size", add.at("size")}};
      if (!add.value("deletionVector", Json()).is_null()) body["deletionVector"] = add.at("deletionVector");
      actions.push_back({{"remove", std::move(body)}});
    };
    for (const std::string& name : commit.removed) remove(snapshot_.adds.at(name));

    std::map<std::string, Json> adds;
    for (const NewFile& added : commit.added) {
      adds[added.file.name] = {{"path", added.file.name},
                               {"partitionValues", Json::object()},
                               {"size", added.file.bytes},
                               {"modificationTime", now_ms()},
                               {"stats", statistics_json(commit.schema, added)}};
    }
    DeletionVectorFile vectors;
    for (const auto& [name, rows] : commit.deleted_rows) {
      if (!adds.contains(name)) {
        remove(adds[name] = snapshot_.adds.at(name));
        if (!rows_of(name))
          adds[name]["stats"] =
              Json{{"numRecords", ParquetReader(store_, folder_, files_.at(name)).rows()}}.dump();
      }
      adds[name]["deletionVector"] = vectors.add(rows);
      adds[name]["stats"] = loosened(adds[name]["stats"]);
    }
    vectors.write(store_, folder_);
    for (Json& add : adds | std::views::values) {
      add["dataChange"] = true;
      actions.push_back({{"add", std::move(add)}});
    }
  }

  void write(const std::vector<Json>& actions) {
    std::string bytes;
    std::set<std::string> touched;
    for (const Json& action : actions) {
      bytes += action.dump() + '\n';
      if (action.contains("remove")) touched.insert(file_name_of(action.at("remove")));
    }
    // After a long pause, the next version could be one that has been used and cleaned away.
    if (snapshot_.version >= 0 && !store_.exists(log_.commit_key(snapshot_.version))) throw conflict();
    while (!store_.create(log_.commit_key(snapshot_.version + 1), bytes)) {
      const std::optional<Stamp> known = stamp_;
      has_foreign_changes_ = is_restored_ = false;  // This commit answers those that came before it.
      const std::vector<Json> winners = catch_up();
      if (stamp_ != known) throw overtaken(store_.url(folder_));
      const auto is_in_the_way = [&](const Json& action) {
        return action.contains("protocol") || action.contains("metaData") ||
               (action.contains("remove") && touched.contains(file_name_of(action.at("remove"))));
      };
      if (winners.empty() || std::ranges::any_of(winners, is_in_the_way) || has_foreign_changes_ ||
          is_restored_)
        throw conflict();
    }
    apply(actions);
    summarize();
  }

  [[nodiscard]] Error conflict() const {
    return {ErrorKind::transient,
            std::format("Another engine changed {} during our commit.", store_.url(folder_)),
            "Nothing: the commit is made anew."};
  }

  ObjectStore& store_;
  const Options& options_;
  std::string folder_;
  std::string application_;
  DeltaFiles log_;
  DeltaSnapshot snapshot_;
  bool has_other_files_ = false;
};

}  // namespace

std::unique_ptr<TableLog> open_delta_log(ObjectStore& store, const Options& options, std::string folder) {
  return std::make_unique<DeltaLog>(store, options, std::move(folder));
}

}  // namespace tc::lake
