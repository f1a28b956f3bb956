#include "sources/sqlserver/capture/file_start.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "sources/sqlserver/replay/position.h"

namespace tc::mssql {

FileStart::FileStart(const Shelf& shelf, const Checkpoint& stored, bool at_end, const std::stop_token& stop)
    : checkpoint_(stored), log_(stop) {
  if (!stored.resume.empty()) {
    resume_ = Resume::parse(stored.resume);
    if (!resume_.is_of_files)
      throw OtherSource("The pipeline was started with source.url, and now has source.files.");
  }
  if (shelf.database_files().empty()) {
    start_from_backups(shelf, stop);
  } else {
    start_from_database(shelf, stop);
  }
  if (!stored.resume.empty()) return;
  resume_ = {.is_of_files = true,
             .family = base_->lineage().family,
             .fork = base_->lineage().fork,
             .from = base_->first()};
  checkpoint_ = {.position = position_before(at_end ? log_.end() : base_->end()), .resume = resume_.text()};
}

Lsn FileStart::first_needed(Lsn first, Lsn checkpoint) const {
  // From a later base, the pages are taken back to the pipeline's own checkpoint.
  return checkpoint <= lsn_of(checkpoint_.position).next() ? first : resume_.from;
}

void FileStart::start_from_database(const Shelf& shelf, const std::stop_token& stop) {
  log_ = std::move(logs_of_database(shelf, stop).back());
  base_ = std::make_unique<Base>(shelf.database_files(), log_, stop);
  if (checkpoint_.resume.empty()) return;
  const Lsn at = lsn_of(checkpoint_.position);
  if (base_->lineage() != Lineage{resume_.family, resume_.fork})
    throw OtherSource("The files are of another database than this pipeline's, or of a restored one.");
  if (first_needed(base_->first(), base_->checkpoint()) < log_.first() || log_.end() <= at) {
    throw Gap(
        std::format("The log file holds the log from {} to {}, and the pipeline needs it from {} to {}.",
                    log_.first().text(), log_.end().text(), resume_.from.text(), at.text()));
  }
}

void FileStart::start_from_backups(const Shelf& shelf, const std::stop_token& stop) {
  const bool is_new = checkpoint_.resume.empty();
  const Chain chain(shelf.backups(),
                    is_new ? std::nullopt : std::optional(Lineage{resume_.family, resume_.fork}));
  std::vector<const Backup*> fulls = chain.fulls();
  if (fulls.empty()) {
    if (const std::optional<Error> trouble = shelf.trouble()) throw Error(*trouble);
    if (const std::optional<Gap> hole = is_new ? std::nullopt : chain.hole_at(kLastLsn)) throw Gap(*hole);
    throw Error(ErrorKind::transient,
                shelf.is_empty() ? "source.files matches no file." : chain.why_no_full(),
                "Put a full backup among source.files, with all its stripes, and keep it with the log "
                "backups after it.");
  }
  // The last before the checkpoint has the least log to replay. Failing those, the first after it.
  const Lsn at = is_new ? kLastLsn : lsn_of(checkpoint_.position);
  const auto later =
      std::ranges::partition_point(fulls, [&](const Backup* full) { return full->facts.checkpoint <= at; });
  std::reverse(fulls.begin(), later);

  std::optional<std::pair<Lsn, Lsn>> missing;
  for (const Backup* full : fulls) {
    const Lsn from = is_new ? full->facts.first : first_needed(full->facts.first, full->facts.checkpoint);
    const Lsn needed = is_new ? full->facts.end : std::max(full->facts.end, at.next());
    const std::vector<const Backup*> run = chain.from(from, full);
    const Lsn end = run.empty() ? from : run.back()->facts.end;
    if (!run.empty() && end >= needed) {
      base_ = std::make_unique<Base>(*full, stop);
      log_ = log_of_backups(run, stop);
      return;
    }
    if (!missing) missing = {end, needed};
  }
  if (const std::optional<Error> trouble = shelf.trouble()) throw Error(*trouble);
  const auto [end, needed] = missing.value_or(std::pair<Lsn, Lsn>());
  if (const std::optional<Gap> hole = chain.hole_at(end)) throw Gap(*hole);
  throw Gap(
      std::format("The log backups from {} to {} are missing, so no full backup leads to the checkpoint.",
                  end.text(), needed.text()),
      chain.fix_of_gap("Put them back among the files, with all their stripes.", needed));
}

Cut FileStart::seed(Replay& replay, const absl::flat_hash_set<PartitionId>* also_kept) {
  const Lsn at = lsn_of(checkpoint_.position);
  const bool is_base_earlier = base_->checkpoint() <= at.next();
  const Cut start(log_, is_base_earlier ? std::max(resume_.from, base_->first()) : resume_.from, at);
  const Cut cut = is_base_earlier ? Cut(log_, base_->first(), std::min(base_->checkpoint(), at)) : start;
  base_->seed_catalog(replay, log_, cut);
  if (also_kept != nullptr) {
    base_->seed_tables(replay, log_, cut, *also_kept);
    replay.replayer.keep_also(*also_kept);
  }
  log_.read(cut.from(), [&](Lsn lsn, std::string_view bytes) {
    const Record record(bytes);
    if (cut.is_later(lsn, record) && start.is_earlier(lsn, record)) replay.replayer.apply(lsn, record);
    return lsn < at;
  });
  return start;
}

}  // namespace tc::mssql
