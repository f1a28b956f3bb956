#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/error.h"
#include "sources/oracle/log/thread_reader.h"

namespace tc::oracle {

/// Finds logs by their headers, among the files that some globs match.
class FileFinder final : public LogFinder {
 public:
  /// It takes from the first log what `rules` leaves open.
  FileFinder(std::vector<std::string> globs, LogRules rules) : globs_(std::move(globs)), rules_(rules) {}

  [[nodiscard]] Survey survey() override;
  [[nodiscard]] LogCopies find(Thread thread, Sequence sequence) override;
  [[nodiscard]] Sequence sequence_at(Thread thread, Scn scn) override;

  /// The rest is as of the last survey.
  [[nodiscard]] const LogRules& rules() const { return rules_; }
  /// Of each thread. Throws if there is no log.
  [[nodiscard]] std::vector<Place> first_places() const;
  /// Throws if a file is not text, and has no header of a log.
  void require_readable() const;
  /// Also if a log from there on is missing or cut short.
  void require_sound(std::span<const Place> from) const;
  /// For each of these threads and any other, the SCN below which its logs hold everything.
  [[nodiscard]] std::map<Thread, Scn> reaches(std::span<const Place> from);
  [[nodiscard]] std::int64_t bytes_from(std::span<const Place> from) const;

 private:
  struct Entry {
    std::filesystem::file_time_type time;
    std::uintmax_t bytes = 0;
    std::optional<LogHeader> header;
    std::optional<Error> fault;
    bool was_online = false;
  };
  using Copies = std::vector<const std::pair<const std::filesystem::path, Entry>*>;

  [[nodiscard]] static Entry inspect(const std::filesystem::path& path, Entry known);
  [[nodiscard]] static LogHeader header_of(const Copies& copies);
  [[nodiscard]] bool is_ours(const std::filesystem::path& path, const LogHeader& header);

  std::vector<std::string> globs_;
  LogRules rules_;
  std::map<std::filesystem::path, Entry> files_;
  std::map<Thread, std::map<Sequence, Copies>> logs_;
  /// Why the last file that was passed over is not one of ours.
  std::string stranger_;
};

}  // namespace tc::oracle
