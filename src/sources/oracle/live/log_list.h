// The threads and logs that the control file lists.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "connector/finding.h"
#include "sources/oracle/live/session.h"
#include "sources/oracle/log/finder.h"

namespace tc::oracle {

/// Does for Server what LogFinder asks. The session and the map must outlive it.
class LogList {
 public:
  LogList(SqlSession& session, const std::map<std::string, std::string>& path_map, std::uint32_t resetlogs_id)
      : session_(session), path_map_(path_map), resetlogs_id_(resetlogs_id) {}

  [[nodiscard]] Survey survey();
  [[nodiscard]] LogCopies find(Thread thread, Sequence sequence);
  [[nodiscard]] Sequence sequence_at(Thread thread, Scn scn);
  /// Whether each thread's current log and its newest archive can be read here.
  void check(Findings& findings);

 private:
  using Names = std::vector<SqlSession::Texts>;

  [[nodiscard]] Names members(Thread thread, Sequence sequence);
  [[nodiscard]] Names archives(Thread thread, Sequence sequence);
  [[nodiscard]] Names newest_archives(Thread thread);
  /// Without those that stay in ASM.
  [[nodiscard]] std::vector<std::filesystem::path> paths_of(const Names& names) const;
  /// Nothing if one of them can be read, or there is none.
  [[nodiscard]] std::optional<Finding> unreadable(const Names& names, std::string_view kind) const;

  SqlSession& session_;
  const std::map<std::string, std::string>& path_map_;
  std::uint32_t resetlogs_id_;
};

}  // namespace tc::oracle
