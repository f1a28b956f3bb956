// What a server is, and how far it has come.
#pragma once

#include <optional>

#include "connector/finding.h"
#include "sources/oracle/dictionary/dictionary.h"
#include "sources/oracle/live/session.h"

namespace tc::oracle {

struct ServerInstance {
  /// 11, 12, 19...
  int release = 0;
  DatabaseFacts facts;
  std::uint16_t national_charset = 0;
  /// Why nothing can be replicated from it.
  std::optional<Finding> refusal;

  /// The first two need no grant.
  [[nodiscard]] static int release_of(SqlSession& session);
  [[nodiscard]] static std::string user_of(SqlSession& session);
  [[nodiscard]] static ServerInstance read(SqlSession& session);

  [[nodiscard]] bool is_pluggable() const { return facts.container > 1; }
};

[[nodiscard]] Scn read_current_scn(SqlSession& session);
/// As that, and makes the session's instance write redo after it.
[[nodiscard]] Scn mark_scn(SqlSession& session);
[[nodiscard]] Scn read_oldest_open_scn(SqlSession& session);

}  // namespace tc::oracle
