#include "sources/oracle/live/settings.h"

#include <format>
#include <utility>

namespace tc::oracle {

Findings check_settings(SqlSession& session, const ServerInstance& instance) {
  const SqlSession::Texts row = session.row(
      "SELECT d.LOG_MODE, d.SUPPLEMENTAL_LOG_DATA_MIN, d.FORCE_LOGGING, UPPER(p.VALUE) FROM SYS.V_$DATABASE "
      "d, "
      "SYS.V_$PARAMETER p WHERE p.NAME = 'db_block_checksum'",
      4);
  Findings findings;
  // Within a pluggable database such a statement fails, or changes only that one's setting.
  const auto add = [&](std::string cause, const std::string& statement, bool is_warning) {
    Finding finding{.cause = std::move(cause), .is_warning = is_warning};
    if (instance.is_pluggable()) {
      finding.fix = std::format("In the root container, run {}.", statement);
    } else {
      finding.fix = "Turn it on as an administrator.";
      finding.statements = {statement};
    }
    findings.push_back(std::move(finding));
  };
  if (row[0] == "NOARCHIVELOG") {
    // Not for `check --fix`, as it takes a restart.
    findings.push_back(
        {.cause =
             "The source is in NOARCHIVELOG mode, in which each log is lost when its group is used again.",
         .fix =
             std::format("As SYS{}, run SHUTDOWN IMMEDIATE; STARTUP MOUNT; ALTER DATABASE ARCHIVELOG; ALTER "
                         "DATABASE OPEN. Then schedule the deletion of old archives.",
                         instance.is_pluggable() ? " in the root container" : "")});
  }
  if (row[1] == "NO") {
    add("The source has no supplemental logging, without which its redo does not tell whole rows.",
        "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA", false);
  }
  if (row[2] == "NO") {
    add("The source does not force logging, so each NOLOGGING load costs a new copy of its table.",
        "ALTER DATABASE FORCE LOGGING", true);
  }
  if (row[3] == "OFF" || row[3] == "FALSE") {
    add("The source writes no block checksums, so a torn or damaged block of a log can go unnoticed.",
        "ALTER SYSTEM SET DB_BLOCK_CHECKSUM = TYPICAL", true);
  }
  return findings;
}

}  // namespace tc::oracle
