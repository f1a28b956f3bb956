// Plain Parquet has no log: readers take every file in the folder. So a file's name says which owner wrote
// it for which batch, and the checkpoint says which batches each recent owner finished. All else is removed
// before anything more is written.

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>
#include <regex>

#include "io/file.h"
#include "targets/lake/journal.h"
#include "targets/lake/table_log.h"

namespace tc::lake {

using Json = nlohmann::json;

namespace {

/// An owner this far back is long gone, and what it left has been removed.
constexpr std::size_t kOwnersKept = 64;

class PlainLog final : public TableLog {
 public:
  PlainLog(ObjectStore& store, std::string folder)
      : TableLog(store, std::move(folder)), journal_(store, folder_ + "_twincommit/batches/") {
    // Listed first: a file that is committed meanwhile is then not taken for unfinished.
    const std::vector<std::string> names = store_.list(folder_);
    store_.tidy(folder_ + "_twincommit/");
    read_checkpoint();
    for (const std::string& name : names) sort_out(name);
    has_foreign_changes_ = files_.size() < recorded_files_;
  }

  [[nodiscard]] std::vector<LakeColumn> columns() const override {
    std::vector<LakeColumn> all;
    for (const auto& [name, type] : columns_)
      all.emplace_back(LakeColumn{.name = name, .stored_name = name}).set_type(type);
    return all;
  }
  [[nodiscard]] std::vector<std::string> strays() const override { return strays_; }
  [[nodiscard]] std::string obstacle() const override {
    return has_other_files_ && !stamp_ ? "that folder holds files that are not this pipeline's." : "";
  }
  [[nodiscard]] roaring::Roaring deleted_rows(const std::string& /*file*/) const override { return {}; }

  void begin(const Stamp& writer) override {
    if (stamp_ && stamp_->pipeline == writer.pipeline && stamp_->epoch > writer.epoch) throw overtaken(url());
    if (stamp_ && unfinished_.empty()) return;
    // Their writer may be alive, and must not commit them once they are gone. A new table gets its checkpoint
    // before any file, so that files without one are never ours to remove.
    Stamp stamp = stamp_.value_or(Stamp{.pipeline = writer.pipeline, .era = writer.era});
    stamp.pipeline = writer.pipeline;
    stamp.epoch = writer.epoch;
    stamp.whole_from_seq = restamped(writer.epoch).whole_from_seq;
    if (!try_save(stamp, /*has_files=*/false)) throw overtaken(url());
    for (const auto& [epoch, name] : std::exchange(unfinished_, {})) {
      if (epoch <= writer.epoch) store_.remove(folder_ + name);
    }
  }

  [[nodiscard]] std::string new_file_name(const Stamp& to) const override {
    const Stamp from = stamp_.value_or(Stamp());
    return std::format("{}-{}-{}-{}-{}.parquet", lsn_text(from.era, from.position),
                       lsn_text(to.era, to.position), to.epoch, batch_ + 1, unique_name().substr(0, 12));
  }

  void commit(const TableCommit& commit) override {
    for (const LakeColumn& column : commit.columns) columns_[column.stored_name] = column.type_text();
    for (const NewFile& added : commit.added) files_[added.file.name] = added.file;
    if (try_save(commit.stamp, /*has_files=*/true)) return;
    // The instance that took over writes these rows again, and did not see the files.
    if (const PlainLog now(store_, folder_);
        !commit.added.empty() && !now.files().contains(commit.added.front().file.name)) {
      for (const NewFile& added : commit.added) store_.remove(folder_ + added.file.name);
    }
    throw overtaken(url());
  }

  void fence(std::int64_t epoch) override {
    if (!try_save(restamped(epoch), /*has_files=*/false)) throw overtaken(url());
  }

 private:
  void read_checkpoint() try {
    const std::vector<std::int64_t> numbers = journal_.numbers();
    if (numbers.empty()) return;
    number_ = numbers.back();
    const Json entry = journal_.read(number_);
    if (entry.is_null()) throw overtaken(url());
    stamp_ = Stamp{.pipeline = entry.at("pipeline"),
                   .epoch = entry.at("epoch"),
                   .era = entry.at("era"),
                   .position = Position::parse(entry.at("position").get<std::string>()),
                   .next_seq = entry.at("next_seq"),
                   .whole_from_seq = entry.value("whole_from_seq", std::int64_t{0}),
                   .generation = entry.value("generation", std::int64_t{0})};
    // An entry may lack those and this. Then any file may have been removed.
    recorded_files_ = entry.value("files", SIZE_MAX);
    batch_ = entry.at("batch");
    last_batches_ = entry.at("last_batches");
    first_epoch_ = entry.at("first_epoch");
    columns_ = entry.at("columns");
  } catch (const Json::exception&) {
    throw Error(ErrorKind::corrupt, std::format("{}_twincommit/batches/{:020} is damaged.", url(), number_),
                "Restore it, or remove the table's folder to have it copied again.");
  }

  void sort_out(const std::string& name) {
    static const std::regex pattern(R"([0-9A-F]+-[0-9A-F]+-(\d{1,18})-(\d{1,18})-[0-9a-f]{12}\.parquet)");
    std::smatch match;
    if (!std::regex_match(name, match, pattern)) {
      has_other_files_ = has_other_files_ || name != "_twincommit/";
      if (name.ends_with(".parquet")) strays_.push_back(name);
      return;
    }
    const std::int64_t epoch = std::stoll(match.str(1));
    const auto last = last_batches_.find(epoch);
    if (epoch < first_epoch_ || (last != last_batches_.end() && std::stoll(match.str(2)) <= last->second)) {
      files_[name] = {.name = name};
    } else if (stamp_) {
      unfinished_.emplace_back(epoch, name);
    } else {
      has_other_files_ = true;  // The checkpoint is gone.
    }
  }

  [[nodiscard]] bool try_save(const Stamp& stamp, bool has_files) {
    if (has_files) last_batches_[stamp.epoch] = ++batch_;
    if (last_batches_.size() > kOwnersKept) {
      last_batches_.erase(last_batches_.begin());
      first_epoch_ = last_batches_.begin()->first;
    }
    const Json entry{{"pipeline", stamp.pipeline},
                     {"epoch", stamp.epoch},
                     {"era", stamp.era},
                     {"position", stamp.position.text()},
                     {"next_seq", stamp.next_seq},
                     {"batch", batch_},
                     {"last_batches", last_batches_},
                     {"first_epoch", first_epoch_},
                     {"columns", columns_},
                     {"files", files_.size()},
                     {"whole_from_seq", stamp.whole_from_seq},
                     {"generation", stamp.generation}};
    if (!journal_.add_after(number_++, entry, /*replaces_earlier=*/true)) return false;
    stamp_ = stamp;
    has_foreign_changes_ = false;
    // The journal decides, as it can be compared and swapped. This is the same under a name that stays.
    store_.put(folder_ + "_twincommit/_checkpoint", entry.dump());
    return true;
  }

  Journal journal_;
  std::int64_t number_ = 0;
  std::int64_t batch_ = 0;
  std::size_t recorded_files_ = 0;
  /// By epoch, from `first_epoch_` on.
  std::map<std::int64_t, std::int64_t> last_batches_;
  std::int64_t first_epoch_ = 0;
  std::map<std::string, std::string> columns_;
  std::vector<std::pair<std::int64_t, std::string>> unfinished_;
  std::vector<std::string> strays_;
  bool has_other_files_ = false;
};

}  // namespace

std::unique_ptr<TableLog> open_plain_log(ObjectStore& store, std::string folder) {
  return std::make_unique<PlainLog>(store, std::move(folder));
}

}  // namespace tc::lake
