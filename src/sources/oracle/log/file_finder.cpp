#include "sources/oracle/log/file_finder.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "io/file.h"
#include "io/glob.h"

namespace tc::oracle {
namespace {

/// Where `from` has the thread, or else its start.
Place place_among(std::span<const Place> from, Thread thread, Sequence first) {
  const auto found = std::ranges::find(from, thread, &Place::thread);
  return found == from.end() ? Place{.thread = thread, .sequence = first} : *found;
}

}  // namespace

FileFinder::Entry FileFinder::inspect(const std::filesystem::path& path, Entry known) {
  std::error_code code;
  Entry entry{.time = std::filesystem::last_write_time(path, code),
              .bytes = std::filesystem::file_size(path, code),
              .was_online = known.was_online};
  // An online log can change within one tick of its file's time.
  if (!known.was_online && !known.fault &&
      std::tie(entry.time, entry.bytes) == std::tie(known.time, known.bytes))
    return known;
  try {
    if (code == std::errc::no_such_file_or_directory) return entry;
    if (code) throw file_error("read", path, code.value(), kListFix);
    LogFile file(path, known.was_online);
    if (is_text(file.start())) return entry;
    entry.header = file.header();
    entry.was_online = entry.was_online || !entry.header || !entry.header->is_finished();
  } catch (const Error& error) {
    entry.fault = error;
  }
  return entry;
}

bool FileFinder::is_ours(const std::filesystem::path& path, const LogHeader& header) {
  if (rules_.resetlogs_id == 0) rules_.resetlogs_id = header.resetlogs_id;
  if (rules_.database_id == 0 && header.resetlogs_id == rules_.resetlogs_id)
    rules_.database_id = header.database_id;
  if (header.resetlogs_id == rules_.resetlogs_id && header.database_id == rules_.database_id) return true;
  stranger_ = std::format(
      "{} (thread {}, sequence {}) is of another database or incarnation: block 1 has the database id {} and "
      "the "
      "resetlogs id {}, and source.dictionary is of the resetlogs id {}.",
      path.string(), header.thread, header.sequence, header.database_id, header.resetlogs_id,
      rules_.resetlogs_id);
  return false;
}

Survey FileFinder::survey() {
  logs_.clear();
  std::map<std::filesystem::path, Entry> files;
  for (const std::filesystem::path& path : matching_files(globs_)) files[path] = inspect(path, files_[path]);
  files_ = std::move(files);
  for (const auto& file : files_) {
    const std::optional<LogHeader>& header = file.second.header;
    if (header && is_ours(file.first, *header)) logs_[header->thread][header->sequence].push_back(&file);
  }
  // An archive keeps the logs from before a RESETLOGS, whose id is its time.
  for (const auto& [path, entry] : files_) {
    if (!entry.header || is_ours(path, *entry.header)) continue;
    const std::string fix =
        "Take it out of source.files. After a RESETLOGS, export a new dictionary, keep only the new logs, "
        "and run `twincommit resync --all`.";
    if (entry.header->database_id != rules_.database_id) throw OtherSource(stranger_, fix);
    if (entry.header->resetlogs_id > rules_.resetlogs_id) throw Gap(stranger_, fix);
  }
  Survey survey;
  for (const auto& [thread, logs] : logs_) {
    survey.threads.push_back({.thread = thread,
                              .sequence = logs.rbegin()->first,
                              .first_scn = header_of(logs.begin()->second).first_scn});
  }
  return survey;
}

LogHeader FileFinder::header_of(const Copies& copies) {
  LogHeader best;
  for (const auto* copy : copies) {
    if (!best.is_finished()) best = copy->second.header.value_or(best);
  }
  return best;
}

LogCopies FileFinder::find(Thread thread, Sequence sequence) {
  LogCopies found;
  if (!logs_.contains(thread) || !logs_[thread].contains(sequence)) return found;
  for (const auto* copy : logs_[thread][sequence])
    (copy->second.was_online ? found.online : found.archived).push_back(copy->first);
  return found;
}

Sequence FileFinder::sequence_at(Thread thread, Scn /*scn*/) { return logs_.at(thread).begin()->first; }

std::vector<Place> FileFinder::first_places() const {
  require_readable();
  if (logs_.empty()) {
    throw Error(ErrorKind::needs_operator,
                stranger_.empty() ? "source.files matches no redo log." : stranger_,
                "Name the database's archived logs there, as in [\"/archive/shop/*\"].");
  }
  std::vector<Place> places;
  places.reserve(logs_.size());
  for (const auto& [thread, logs] : logs_)
    places.push_back({.log_scn = header_of(logs.begin()->second).first_scn,
                      .thread = thread,
                      .sequence = logs.begin()->first});
  return places;
}

void FileFinder::require_readable() const {
  for (const Entry& entry : files_ | std::views::values) {
    if (entry.fault) throw Error(*entry.fault);
  }
}

void FileFinder::require_sound(std::span<const Place> from) const {
  require_readable();
  for (const auto& [thread, logs] : logs_) {
    Sequence next = place_among(from, thread, logs.begin()->first).sequence;
    for (const auto& [sequence, copies] : std::ranges::subrange(logs.lower_bound(next), logs.end())) {
      if (sequence != next++) throw missing_log({.thread = thread, .sequence = next - 1}, "");
      const LogHeader header = header_of(copies);
      const auto* longest =
          *std::ranges::max_element(copies, {}, [](const auto* copy) { return copy->second.bytes; });
      const std::uintmax_t blocks = longest->second.bytes / header.block_bytes;
      if (header.is_finished() && blocks < header.end_block)
        throw damaged_log(longest->first, thread, sequence, static_cast<std::uint32_t>(blocks),
                          "the file is cut short");
    }
  }
}

std::map<Thread, Scn> FileFinder::reaches(std::span<const Place> from) {
  std::map<Thread, Scn> reaches;
  // It may have no files left.
  for (const Place& place : from) reaches[static_cast<Thread>(place.thread)] = place.log_scn;
  for (const auto& [thread, logs] : logs_) {
    const Sequence newest = logs.rbegin()->first;
    const LogHeader header = header_of(logs.rbegin()->second);
    ThreadReader reader(*this, rules_, {.thread = thread, .sequence = newest});
    for (PlacedWrite write; !header.is_finished() && reader.read(write, newest, /*is_in_cluster=*/false);) {
    }
    reaches[thread] = std::max(reaches[thread], header.is_finished() ? header.next_scn : reader.bound());
  }
  return reaches;
}

std::int64_t FileFinder::bytes_from(std::span<const Place> from) const {
  std::int64_t bytes = 0;
  for (const auto& [thread, logs] : logs_) {
    const Place place = place_among(from, thread, 0);
    for (const auto& [sequence, copies] :
         std::ranges::subrange(logs.lower_bound(place.sequence), logs.end())) {
      const LogHeader header = header_of(copies);
      const std::int64_t first = sequence == place.sequence ? place.block : kFirstRedoBlock;
      if (header.is_finished()) bytes += (header.end_block - first) * header.block_bytes;
    }
  }
  return bytes;
}

}  // namespace tc::oracle
