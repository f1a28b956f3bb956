#include <algorithm>
#include <array>
#include <format>
#include <ranges>
#include <set>

#include "io/log.h"
#include "model/malformed.h"
#include "targets/lake/delta/deletion_vector.h"
#include "targets/lake/delta/delta_files.h"
#include "targets/lake/delta/metadata.h"
#include "targets/lake/delta/statistics.h"
#include "targets/lake/ids.h"
#include "targets/lake/parquet/files.h"
#include "targets/lake/table_log.h"

namespace tc::lake {
namespace {

constexpr std::int64_t kCheckpointInterval = 10;
/// A position of more than 63 bits is kept in these, 48 bits in each, the highest first.
constexpr std::array kPositionParts{"/position/1", "/position/2", "/position/3", "/position/4"};
constexpr std::size_t kPartDigits = 12;
constexpr auto kTransactionRetention = "delta.setTransactionRetentionDuration";

constexpr const char* kApplicationPrefix = "twincommit/";

class DeltaLog final : public VersionedLog {
 public:
  DeltaLog(ObjectStore& store, const Options& options, std::string folder)
      : VersionedLog(store, std::move(folder)),
        options_(options),
        application_(kApplicationPrefix + options.pipeline),
        log_(store, folder_) {
    // `_last_checkpoint` would spare the listing, but only that shows a commit to be missing.
    const LogListing listing = log_.list();
    snapshot_ = log_.read_checkpoint(listing.checkpoints, INT64_MAX);
    columns_ = stored_columns(snapshot_);
    if (snapshot_.version >= 0) check_rows(log_.folder() + listing.checkpoints.at(snapshot_.version).front());
    recover_expired_stamp();
    const bool has_gap = !note_checkpointed_commits(listing);
    const std::int64_t last_version = number("/version");
    if (!listing.commits.empty() || snapshot_.version >= 0) read_new_commits();
    if (!listing.commits.empty() && snapshot_.version < listing.commits.back())
      throw log_.missing(snapshot_.version + 1, listing);
    if (snapshot_.version >= 0 && !store_.exists(log_.commit_key(snapshot_.version)))
      throw log_.missing(snapshot_.version, listing);
    summarize();
    if (has_gap && last_version == number("/version"))
      judge_unseen_commits(static_cast<std::uint64_t>(number("/rows")));
    // A first copy that was cut short leaves files, and no log.
    has_other_files_ = snapshot_.version < 0 && std::ranges::any_of(
                                                    store_.list(folder_),
                                                    [](const std::string& name) {
                                                      return !epoch_of_file(name) && name != "_delta_log/";
                                                    });
  }

  [[nodiscard]] std::vector<LakeColumn> columns() const override { return columns_; }

  [[nodiscard]] std::vector<std::int64_t> pipelines() const override {
    std::vector<std::int64_t> found;
    for (const auto& [application, action] : snapshot_.transactions) {
      if (application.starts_with(kApplicationPrefix) && application.ends_with("/id"))
        found.push_back(action.at("version"));
    }
    return found;
  }

  void bind(std::span<LakeColumn> columns) const override { map_columns(snapshot_, columns); }

  [[nodiscard]] std::string obstacle() const override {
    return has_other_files_ ? "that folder holds files, and is not a Delta table."
                            : delta_obstacle(snapshot_, options_);
  }

  [[nodiscard]] roaring::Roaring deleted_rows(const std::string& file) const override try {
    const Json& add = snapshot_.adds.at(file);
    if (!add.contains("deletionVector")) return {};
    roaring::Roaring rows = read_deletion_vector(store_, folder_, add.at("deletionVector"));
    const std::uint64_t all = files_.at(file).rows;
    require(rows.cardinality() == deleted_count(file) && (rows.isEmpty() || all == 0 || rows.maximum() < all),
            "they are not as many as the log says, or lie past its end");
    return rows;
  } catch (const Malformed& error) {
    throw Error(
        ErrorKind::corrupt,
        std::format("The deleted rows of {} are damaged: {}.", store_.url(folder_ + file), error.what()),
        "Run `twincommit resync` for its table.");
  }

  [[nodiscard]] std::uint64_t deleted_count(const std::string& file) const override {
    const Json descriptor = snapshot_.adds.at(file).value("deletionVector", Json());
    return descriptor.is_null() ? 0 : descriptor.at("cardinality").get<std::uint64_t>();
  }

  [[nodiscard]] std::string new_file_name(const Stamp& to) const override {
    return std::format("tc-{}.snappy.parquet", new_file_id(to.epoch));
  }

  // A checkpoint lists the files that were removed too.
  [[nodiscard]] bool next_commit_is_large() const override {
    return snapshot_.version > kLongHistory && (snapshot_.version + 1) % kCheckpointInterval == 0;
  }

  [[nodiscard]] bool takes_deletes() const override { return has_deletion_vectors(snapshot_); }

  [[nodiscard]] bool needs_touch() const override {
    return number("/version") != snapshot_.version || expires_transactions();
  }

  [[nodiscard]] std::vector<std::string> subfolders() const override { return {""}; }

  std::function<FileUses()> expire(std::int64_t cutoff_ms) override {
    FileUses uses;
    for (const auto& [name, add] : snapshot_.adds) uses.needed.insert({name, vector_file_of(add)});
    return [log = log_, version = snapshot_.version, cutoff_ms, uses]() mutable {
      log.expire(version, cutoff_ms, uses);
      return uses;
    };
  }

 private:
  void refresh() override {
    read_new_commits();
    summarize();
  }

  void read_new_commits() {
    while (const auto actions = log_.read_commit(snapshot_.version + 1)) {
      apply(*actions);
      check_rows(log_.commit_key(snapshot_.version));
    }
  }

  /// Other engines then drop from their checkpoints the `txn` actions that are not renewed.
  [[nodiscard]] bool expires_transactions() const {
    return !snapshot_.metadata.is_null() &&
           snapshot_.metadata.at("configuration").contains(kTransactionRetention);
  }

  void recover_expired_stamp() {
    for (std::int64_t version = snapshot_.version; expires_transactions() && !has_part(""); --version) {
      const auto actions = log_.read_commit(version);
      if (!actions) return;
      for (const Json& action : *actions) {
        if (action.value("/txn/appId"_json_pointer, "").starts_with(application_))
          snapshot_.transactions.try_emplace(action.at("txn").at("appId"), action.at("txn"));
      }
    }
  }

  /// A checkpoint does not tell what others did since our last commit. False if some of theirs are gone.
  [[nodiscard]] bool note_checkpointed_commits(const LogListing& listing) {
    own_columns_ = columns();
    const std::int64_t ours = std::max<std::int64_t>(number("/version"), 0);
    if (!has_part("") || ours >= snapshot_.version) return true;
    std::int64_t seen = 0;
    bool has_metadata = false;
    for (const std::int64_t version : listing.commits) {
      const auto actions =
          version > ours && version <= snapshot_.version ? log_.read_commit(version) : std::nullopt;
      if (!actions) continue;
      ++seen;
      note_writer(*actions);
      for (const Json& action : *actions) has_metadata = has_metadata || action.contains("metaData");
    }
    if (has_metadata) {
      DeltaSnapshot earlier = log_.read_checkpoint(listing.checkpoints, ours);
      if (log_.advance(earlier, ours)) own_columns_ = stored_columns(earlier);
    }
    return seen == snapshot_.version - ours;
  }

  /// Whether the files hold as many rows as our last commit left, as far as that is known.
  [[nodiscard]] bool has_our_rows() const {
    return !has_part("/rows") || std::ranges::contains(files_ | std::views::values, 0U, &DataFile::rows) ||
           std::cmp_equal(live_rows({}), number("/rows"));
  }

  /// A log has no checksums, but an action that is lost or changed shows in the number of rows.
  void check_rows(const std::string& key) {
    if (number("/version") != snapshot_.version) return;
    list_files();
    if (!has_our_rows())
      throw log_.damaged(key, "with it and the commits before it, the table has other rows than we wrote");
  }

  bool try_commit(const TableCommit& commit) override {
    std::vector<Json> actions = stamp_actions(commit);
    const Json metadata = metadata_for(snapshot_, commit, options_);
    if (const Json protocol = protocol_for(snapshot_, metadata); protocol != snapshot_.protocol) {
      if (protocol.contains("writerFeatures"))
        log::info(std::format("{} has the Delta features {}.", url(), protocol.at("writerFeatures").dump()));
      actions.push_back({{"protocol", protocol}});
    }
    if (metadata != snapshot_.metadata) actions.push_back({{"metaData", metadata}});
    if (is_append_only(snapshot_) && !commit.keeps_rows &&
        std::ranges::any_of(files_, [&](const auto& file) { return commit.removes(file.first); })) {
      throw Error(ErrorKind::needs_operator,
                  url() + " must be rewritten, but has the property delta.appendOnly.",
                  "Remove that property.");
    }
    add_file_actions(commit, actions);

    std::string bytes;
    for (const Json& action : actions) bytes += action.dump() + '\n';
    // After a long pause, the next version could be one that has been used and cleaned away.
    if (snapshot_.version >= 0 && !store_.exists(log_.commit_key(snapshot_.version))) throw conflict();
    if (!store_.create(log_.commit_key(snapshot_.version + 1), bytes)) return false;
    apply(actions);
    summarize();
    // Earlier commits have values of the replaced files in their statistics, and expire only at a checkpoint.
    if (snapshot_.version > 0 && (commit.replaces || snapshot_.version % kCheckpointInterval == 0))
      log_.write_checkpoint(snapshot_.version, now_ms() - (options_.retain_snapshots / 1ms));
    return true;
  }

  void apply(const std::vector<Json>& actions) {
    for (const Json& action : actions) {
      snapshot_.apply(action);
      if (action.contains("metaData")) columns_ = stored_columns(snapshot_);
    }
    ++snapshot_.version;
    note_writer(actions);
  }

  void note_writer(const std::vector<Json>& actions) {
    bool is_ours = false;
    bool changes_rows = false;
    bool is_write = false;
    for (const Json& action : actions) {
      for (const auto& [type, body] : action.items()) {
        if (type == "txn" && body.at("appId") == application_) is_ours = true;
        if (type == "commitInfo" && body.value("operation", Json()) == "RESTORE") is_restored_ = true;
        if (type == "commitInfo" && body.value("operation", Json()) == "WRITE") is_write = true;
        if ((type == "add" || type == "remove") && body.value("dataChange", true)) changes_rows = true;
      }
    }
    if (is_ours || changes_rows) has_foreign_changes_ = !is_ours;
    if (is_ours) is_restored_ = false;
    if (is_ours && is_write) own_columns_ = columns();
  }

  [[nodiscard]] bool has_part(const char* part) const {
    return snapshot_.transactions.contains(application_ + part);
  }

  [[nodiscard]] std::int64_t number(const char* part) const {
    const auto found = snapshot_.transactions.find(application_ + part);
    return found == snapshot_.transactions.end() ? 0 : found->second.at("version").get<std::int64_t>();
  }

  [[nodiscard]] bool has_wide_position() const { return has_part(kPositionParts.front()); }

  [[nodiscard]] Position position() const {
    if (!has_wide_position()) return {.low = static_cast<std::uint64_t>(number(""))};
    std::string text;
    for (const char* part : kPositionParts) text += std::format("{:0{}X}", number(part), kPartDigits);
    return Position::parse(text);
  }

  /// A `txn` action cannot be taken back, so a table that has had a wide position keeps to that form.
  [[nodiscard]] std::vector<std::pair<const char*, std::int64_t>> position_parts(const Stamp& stamp) const {
    if (!has_wide_position() && stamp.position == Position{.low = stamp.position.low & INT64_MAX})
      return {{"", stamp.position.low}};
    const bool is_same = stamp_ && stamp_->era == stamp.era && stamp_->position == stamp.position;
    std::vector<std::pair<const char*, std::int64_t>> parts{{"", number("") + (is_same ? 0 : 1)}};
    const std::string text = stamp.position.text();
    for (std::size_t at = 0; at < kPositionParts.size(); ++at)
      parts.emplace_back(kPositionParts.at(at),
                         std::stoll(text.substr(at * kPartDigits, kPartDigits), nullptr, 16));
    return parts;
  }

  /// A file's rows stay unknown unless its statistics have them.
  void list_files() {
    std::erase_if(files_, [&](const auto& file) { return !snapshot_.adds.contains(file.first); });
    for (const auto& [name, add] : snapshot_.adds) {
      DataFile& file = files_[name];
      if (file.rows > 0) continue;
      file = {.name = name,
              .bytes = add.at("size"),
              .rows = row_count(add.value("stats", "")),
              .added_at = add.value("modificationTime", 0L)};
    }
  }

  [[nodiscard]] bool is_stamp_whole() const {
    const auto is_below = [&](int bits) {
      return [this, bits](const char* part) { return has_part(part) && number(part) >> bits == 0; };
    };
    return std::ranges::all_of(std::array{"/id", "/epoch", "/era", "/seq"}, is_below(62)) &&
           number("/generation") >> 62 == 0 &&
           (has_wide_position() ? is_below(62)("") && std::ranges::all_of(kPositionParts, is_below(48))
                                : is_below(63)(""));
  }

  void summarize() {
    list_files();
    if (!has_part("")) return;
    if (!is_stamp_whole()) throw log_.damaged(log_.folder(), "a `txn` action of ours is missing or wrong");
    for (auto& [name, file] : files_) {
      if (file.rows == 0 && is_in_folder(snapshot_.adds.at(name)))
        file.rows = ParquetReader(store_, folder_, file).rows();
    }
    // A commit can change rows, and say that it does not.
    if (number("/version") != snapshot_.version && !has_our_rows()) has_foreign_changes_ = true;
    // A column that was dropped and added again, or that took another's name, has other values.
    has_lost_columns_ = std::ranges::any_of(columns(), [&](const LakeColumn& column) {
      const auto own = std::ranges::find(own_columns_, column.name, &LakeColumn::name);
      return own != own_columns_.end() && own->stored_name != column.stored_name;
    });
    stamp_ = Stamp{.pipeline = number("/id"),
                   .epoch = number("/epoch"),
                   .era = number("/era"),
                   .position = position(),
                   .next_seq = number("/seq"),
                   .whole_from_seq = number("/whole"),
                   .generation = number("/generation")};
  }

  /// Only `txn` actions outlast a checkpoint at every protocol version, so each part of the stamp is one.
  [[nodiscard]] std::vector<Json> stamp_actions(const TableCommit& commit) const {
    const Stamp& stamp = commit.stamp;
    // One time for all parts, so that an engine which expires them takes all or none.
    const std::int64_t now = now_ms();
    std::vector<Json> actions{{{"commitInfo",
                                {{"timestamp", now},
                                 {"operation", commit.keeps_rows ? "OPTIMIZE" : "WRITE"},
                                 {"operationParameters", Json::object()},
                                 {"engineInfo", "twincommit"},
                                 {"txnId", new_uuid()}}}}};
    auto parts = position_parts(stamp);
    parts.insert(parts.end(), {{"/id", stamp.pipeline},
                               {"/epoch", stamp.epoch},
                               {"/era", stamp.era},
                               {"/seq", stamp.next_seq},
                               {"/whole", stamp.whole_from_seq},
                               {"/generation", stamp.generation},
                               {"/rows", live_rows(commit)},
                               {"/version", snapshot_.version + 1}});
    for (const auto& [part, value] : parts) {
      actions.push_back(
          {{"txn", {{"appId", application_ + part}, {"version", value}, {"lastUpdated", now}}}});
    }
    return actions;
  }

  void add_file_actions(const TableCommit& commit, std::vector<Json>& actions) const {
    const auto remove = [&](const Json& add) {
      Json body{{"path", add.at("path")},
                {"deletionTimestamp", now_ms()},
                {"dataChange", !commit.keeps_rows},
                {"extendedFileMetadata", true},
                {"partitionValues", Json::object()},
                {"size", add.at("size")}};
      if (!add.value("deletionVector", Json()).is_null()) body["deletionVector"] = add.at("deletionVector");
      actions.push_back({{"remove", std::move(body)}});
    };
    for (const auto& [name, add] : snapshot_.adds) {
      if (commit.removes(name)) remove(add);
    }

    std::map<std::string, Json> adds;
    for (const NewFile& added : commit.added) {
      adds[added.file.name] = {{"path", added.file.name},
                               {"partitionValues", Json::object()},
                               {"size", added.file.bytes},
                               {"modificationTime", now_ms()},
                               {"stats", statistics_json(commit.file_columns, added)}};
    }
    DeletionVectorFile vectors(commit.stamp.epoch);
    for (const auto& [name, rows] : commit.deleted_rows) {
      const bool is_new = adds.contains(name);
      if (!is_new) remove(adds[name] = snapshot_.adds.at(name));
      const std::string statistics = adds[name].value("stats", "");
      adds[name]["deletionVector"] = vectors.add(rows);
      adds[name]["stats"] = loosened(statistics, is_new ? row_count(statistics) : files_.at(name).rows);
    }
    vectors.write(store_, folder_);
    for (Json& add : adds | std::views::values) {
      add["dataChange"] = !commit.keeps_rows;
      actions.push_back({{"add", std::move(add)}});
    }
  }

  const Options& options_;
  std::string application_;
  DeltaFiles log_;
  DeltaSnapshot snapshot_;
  /// Of the snapshot.
  std::vector<LakeColumn> columns_;
  /// As of the last time that we wrote rows or columns.
  std::vector<LakeColumn> own_columns_;
  bool has_other_files_ = false;
};

}  // namespace

std::unique_ptr<TableLog> open_delta_log(ObjectStore& store, const Options& options, std::string folder) {
  return std::make_unique<DeltaLog>(store, options, std::move(folder));
}

}  // namespace tc::lake
