#include "sources/sqlserver/files/shelf.h"

#include <sys/stat.h>

#include <algorithm>
#include <format>
#include <ranges>
#include <set>

#include "io/glob.h"
#include "io/log.h"

namespace tc::mssql {
namespace {

/// A file that has been seen to grow may rest for this long, and still be taken to be on its way.
constexpr Duration kGrowthPause = 5s;

}  // namespace

Stretch Backup::log() const {
  Stretch stretch{.first = facts.first, .end = facts.end, .utc_offset = facts.utc_offset};
  for (const Stripe& stripe : stripes | std::views::values)
    stretch.parts.push_back({.path = stripe.path, .extents = stripe.log, .offset = stripe.facts_offset});
  return stretch;
}

std::vector<Stretch::Part> Backup::pages() const {
  std::vector<Stretch::Part> parts;
  for (const Stripe& stripe : stripes | std::views::values)
    parts.push_back({.path = stripe.path, .extents = stripe.pages, .offset = stripe.facts_offset});
  return parts;
}

void Shelf::read(const std::filesystem::path& path, Entry& entry) try {
  Medium medium(path);
  if (is_text(medium.read(0, std::min<std::uint64_t>(medium.size(), kSectorBytes)))) return;
  if (is_backup(medium)) return read_stripes(medium, entry.stripes);
  std::string buffer;
  const std::string_view page =
      medium.size() < kPageBytes ? "" : Page::from_disk(medium.read(0, kPageBytes), buffer);
  if (page.empty() || Page(page).type() != Page::Type::file) {
    throw Error(ErrorKind::corrupt,
                std::format("Cannot read {}, at byte 0: it is cut short, damaged, or no file of SQL Server.",
                            path.string()),
                "Put a sound copy in its place, or narrow source.files so that it is left out.");
  }
  try {
    const FileHeader header{Page(page)};
    if (header.bytes > medium.size()) throw medium.damage(medium.size(), "it is cut short");
    entry.header = header;
  } catch (const Malformed& fault) {
    throw medium.damage(0, fault.what());
  }
} catch (const Error& error) {
  entry.trouble = error;
}

bool Shelf::refresh(const std::filesystem::path& path, Entry& entry) {
  struct stat status{};
  const int code = ::stat(path.c_str(), &status) == 0 ? 0 : errno;
  const decltype(entry.stamp) stamp{static_cast<std::int64_t>(status.st_ino), status.st_size,
                                    status.st_ctim.tv_sec, status.st_ctim.tv_nsec + code};
  const bool has_changed = std::exchange(entry.stamp, stamp) != stamp;
  if (has_changed) entry.changed = Clock::now();
  const bool was_cut = entry.trouble && entry.trouble->kind() == ErrorKind::corrupt;
  // A failure of the disk or the share may pass with no change to the file.
  const bool was_unread =
      std::exchange(entry.is_growing, has_changed && was_cut) || (entry.trouble && !was_cut);
  entry.has_grown = entry.has_grown || entry.is_growing;
  if (entry.is_growing || !(has_changed || was_unread)) return has_changed;
  entry = {.stamp = stamp, .changed = entry.changed, .has_grown = entry.has_grown};
  if (code != 0) {
    entry.trouble = Error(ErrorKind::needs_operator, file_error("read", path, code, kListFix).what(),
                          std::string(kListFix));
  } else if (S_ISREG(status.st_mode)) {
    read(path, entry);
  }
  return has_changed || !entry.trouble || !entry.stripes.empty();
}

bool Shelf::refresh() {
  std::map<std::filesystem::path, Entry> files;
  bool has_changed = false;
  for (const std::filesystem::path& path : matching_files(globs_)) {
    auto known = files_.extract(path);
    Entry& entry = known ? files.insert(std::move(known)).position->second : files[path];
    has_changed = refresh(path, entry) || has_changed;
  }
  has_changed = has_changed || !files_.empty();
  files_ = std::move(files);
  if (!has_changed) return false;
  changed_ = Clock::now();
  gather_backups();
  return true;
}

void Shelf::settle(const std::stop_token& stop) {
  refresh();
  if (!trouble({})) return;
  sleep_for(kRest, stop);
  // The second reads a file that has been finished meanwhile.
  if (refresh()) refresh();
}

void Shelf::require_sound(const std::stop_token& stop) {
  settle(stop);
  if (const std::optional<Error> found = trouble()) throw Error(*found);
  for (const auto& [path, entry] : files_) {
    if (entry.trouble)
      log::warning(std::format("{} is still being written, and is left for later.", path.string()));
  }
}

void Shelf::gather_backups() {
  std::map<std::tuple<std::string, unsigned, std::string>, Backup> backups;
  disagreement_.reset();
  for (const Entry& entry : files_ | std::views::values) {
    for (const Stripe& stripe : entry.stripes) {
      // A backup WITH INIT keeps the media's name, so two in its first place are told apart by their time.
      const BackupFacts& facts = stripe.facts;
      Backup& backup =
          backups.try_emplace({facts.media, facts.number, facts.time + facts.first.text()}, facts)
              .first->second;
      if (backup.facts != facts) {
        disagreement_ =
            Error(ErrorKind::corrupt,
                  std::format("Cannot read {}, at byte {}: it describes its backup otherwise than {} does.",
                              stripe.path.string(), stripe.facts_offset, backup.name()),
                  "Put sound copies of both in their place.");
      }
      backup.stripes.try_emplace(stripe.number, stripe);
    }
  }
  backups_ = backups | std::views::values | std::views::as_rvalue | std::ranges::to<std::vector>();
  std::ranges::sort(backups_, {},
                    [](const Backup& backup) { return std::tie(backup.facts.first, backup.facts.end); });
}

std::vector<Shelf::DatabaseFile> Shelf::database_files() const {
  std::vector<DatabaseFile> found;
  for (const auto& [path, entry] : files_) {
    if (entry.header) found.push_back({.path = path, .header = *entry.header});
  }
  return found;
}

bool Shelf::is_read_or_growing() const {
  return std::ranges::all_of(files_ | std::views::values, [](const Entry& entry) {
    return !entry.trouble || (entry.has_grown && Clock::now() - entry.changed < kGrowthPause);
  });
}

std::optional<Error> Shelf::trouble(Duration unchanged) const {
  for (const Entry& entry : files_ | std::views::values) {
    if (entry.trouble && Clock::now() - entry.changed >= unchanged) return entry.trouble;
  }
  return disagreement_;
}

}  // namespace tc::mssql
