#include "sources/oracle/live/log_list.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <format>
#include <ranges>
#include <system_error>

#include "io/file_descriptor.h"
#include "sources/oracle/live/instance.h"

namespace tc::oracle {
namespace {

/// The view has a row for each destination, of earlier incarnations too, and keeps those of deleted files.
constexpr std::string_view kOwnArchives =
    "FROM SYS.V_$ARCHIVED_LOG WHERE THREAD# = :thread AND RESETLOGS_ID = :resetlogs AND STANDBY_DEST = 'NO'";

bool is_separator(char c) { return c == '/' || c == '\\'; }

/// By the longest prefix that ends at a folder.
std::string mapped_path(const std::map<std::string, std::string>& path_map, const std::string& name) {
  for (const auto& [prefix, here] : path_map | std::views::reverse) {
    if (prefix.empty() || !name.starts_with(prefix)) continue;
    std::string rest = name.substr(prefix.size());
    if (rest.empty()) return here;
    if (!is_separator(prefix.back()) && !is_separator(rest.front())) continue;
    // A server on Windows.
    if (!name.starts_with('/')) std::ranges::replace(rest, '\\', '/');
    return std::filesystem::path(here) / std::filesystem::path(rest).relative_path();
  }
  return name;
}

Finding only_in_asm(std::string_view name) {
  return {.cause = std::format("The log {} is only in ASM, whose files cannot be read from here.", name),
          .fix =
              "Add a member of each log group and an archive destination on a file system, or mount the disk "
              "group and name the mount in source.path_map."};
}

}  // namespace

Survey LogList::survey() {
  Survey survey{.scn = read_current_scn(session_)};
  for (const SqlSession::Texts& row : session_.rows(
           "SELECT THREAD#, SEQUENCE#, STATUS, LAST_REDO_SEQUENCE#, LAST_REDO_BLOCK, LAST_REDO_CHANGE# "
           "FROM SYS.V_$THREAD WHERE SEQUENCE# > 0 ORDER BY THREAD#",
           6)) {
    ThreadState state{.thread = static_cast<Thread>(sql_number(row[0])),
                      .sequence = sql_number<Sequence>(row[1]),
                      .is_closed = row[2] == "CLOSED"};
    const auto is_set = [](const std::string& number) { return !number.empty() && number != "0"; };
    if (std::ranges::all_of(row | std::views::drop(3), is_set)) {
      state.last_sequence = sql_number<Sequence>(row[3]);
      // The view has the last block that was written.
      state.last_block = sql_number<std::uint32_t>(row[4]) + 1;
      state.last_scn = sql_number(row[5]);
    }
    survey.threads.push_back(state);
  }
  return survey;
}

LogCopies LogList::find(Thread thread, Sequence sequence) {
  // In this order, as a log is archived before its group is used again.
  const Names online = members(thread, sequence);
  const Names archived = archives(thread, sequence);
  LogCopies copies{.online = paths_of(online), .archived = paths_of(archived)};
  if (copies.online.empty() && copies.archived.empty() && !(online.empty() && archived.empty())) {
    const Finding refusal = only_in_asm((archived.empty() ? online : archived)[0][0]);
    throw Error(ErrorKind::needs_operator, refusal.cause, refusal.fix);
  }
  return copies;
}

Sequence LogList::sequence_at(Thread thread, Scn scn) {
  struct Range {
    Scn first;
    Scn next;
  };
  std::map<Sequence, Range> logs;
  const auto add = [&](const std::string& from, std::vector<oci::Bind> binds) {
    for (const auto& row :
         session_.rows("SELECT SEQUENCE#, FIRST_CHANGE#, NEXT_CHANGE# " + from, 3, std::move(binds)))
      logs[sql_number<Sequence>(row[0])] = {.first = sql_number(row[1]),
                                            .next = row[2].empty() ? kNoScn : sql_number(row[2])};
  };
  add("FROM SYS.V_$LOG WHERE THREAD# = :thread AND SEQUENCE# > 0", {{":thread", thread}});
  add(std::string(kOwnArchives), {{":thread", thread}, {":resetlogs", resetlogs_id_}});
  for (const auto& [sequence, range] : logs | std::views::reverse) {
    if (range.first > scn) continue;
    // In a gap between two logs that follow each other, the thread was disabled.
    if (scn < range.next || logs.contains(sequence + 1) || sequence == logs.rbegin()->first) return sequence;
    break;
  }
  if (const auto first = logs.find(1); first != logs.end() && first->second.first > scn) return 1;
  throw Gap(std::format("The source no longer lists the log of thread {} that holds SCN {}.", thread, scn));
}

void LogList::check(Findings& findings) {
  for (const ThreadState& state : survey().threads) {
    // Its instance may have been removed long ago.
    if (state.is_closed) continue;
    if (auto finding = unreadable(members(state.thread, state.sequence), "online")) {
      findings.push_back(*std::move(finding));
    }
    if (auto finding = unreadable(newest_archives(state.thread), "archived"))
      findings.push_back(*std::move(finding));
  }
}

LogList::Names LogList::members(Thread thread, Sequence sequence) {
  return session_.rows(
      "SELECT f.MEMBER FROM SYS.V_$LOG l, SYS.V_$LOGFILE f WHERE f.GROUP# = l.GROUP# AND l.THREAD# = :thread "
      "AND l.SEQUENCE# = :sequence AND NVL(f.STATUS, 'IN USE') NOT IN ('INVALID', 'DELETED') ORDER BY "
      "f.MEMBER",
      1, {{":thread", thread}, {":sequence", sequence}});
}

LogList::Names LogList::archives(Thread thread, Sequence sequence) {
  return session_.rows(
      std::format("SELECT NAME {} AND NAME IS NOT NULL AND SEQUENCE# = :sequence ORDER BY RECID",
                  kOwnArchives),
      1, {{":thread", thread}, {":resetlogs", resetlogs_id_}, {":sequence", sequence}});
}

LogList::Names LogList::newest_archives(Thread thread) {
  const std::string newest =
      session_.row(std::format("SELECT MAX(SEQUENCE#) {} AND NAME IS NOT NULL", kOwnArchives), 1,
                   {{":thread", thread}, {":resetlogs", resetlogs_id_}})[0];
  return newest.empty() ? Names() : archives(thread, sql_number<Sequence>(newest));
}

std::vector<std::filesystem::path> LogList::paths_of(const Names& names) const {
  std::vector<std::filesystem::path> paths;
  for (const SqlSession::Texts& name : names) {
    if (std::string path = mapped_path(path_map_, name[0]); !path.starts_with('+'))
      paths.emplace_back(std::move(path));
  }
  return paths;
}

std::optional<Finding> LogList::unreadable(const Names& names, std::string_view kind) const {
  if (names.empty()) return std::nullopt;
  Finding finding = only_in_asm(names[0][0]);
  for (const SqlSession::Texts& name : names) {
    const std::string path = mapped_path(path_map_, name[0]);
    if (path.starts_with('+')) continue;
    FileDescriptor file;
    file.reset(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file.get() >= 0) return std::nullopt;
    const std::string reason = std::generic_category().message(errno);
    finding = {.cause = std::format("The {} log {} cannot be read{}: {}.", kind, name[0],
                                    path == name[0] ? "" : " as " + path, reason),
               .fix = "Mount its folder here, let this user read it, and give its place in source.path_map."};
  }
  return finding;
}

}  // namespace tc::oracle
