#include "sources/oracle/live/instance.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <format>

namespace tc::oracle {
namespace {

/// Of -03:30.
std::int32_t offset_seconds(std::string_view offset) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(offset, ':');
  const auto hours = sql_number<std::int32_t>(parts.first);
  const auto minutes = sql_number<std::int32_t>(parts.second);
  return 60 * (60 * hours + (offset.starts_with('-') ? -minutes : minutes));
}

std::uint16_t charset_of(SqlSession& session, std::string parameter) {
  return static_cast<std::uint16_t>(sql_number(
      session.row("SELECT NLS_CHARSET_ID(VALUE) FROM SYS.NLS_DATABASE_PARAMETERS WHERE PARAMETER = :name", 1,
                  {{":name", std::move(parameter)}})[0]));
}

void read_container(SqlSession& session, DatabaseFacts& facts) {
  facts.container = static_cast<std::uint16_t>(
      sql_number(session.row("SELECT SYS_CONTEXT('USERENV', 'CON_ID') FROM SYS.DUAL", 1)[0]));
  facts.container_id = facts.container;
  // The root is not in V$PDBS.
  if (facts.container <= 1) return;
  const SqlSession::Texts row = session.row(
      "SELECT CON_UID, (SELECT NVL(MAX(PDB_INCARNATION#), 0) FROM SYS.V_$PDB_INCARNATION WHERE CON_ID = "
      ":container AND STATUS = 'CURRENT') FROM SYS.V_$PDBS WHERE CON_ID = :container",
      2, {{":container", facts.container}});
  // One that is flashed back or recovered alone keeps its UID, and the logs keep their incarnation.
  facts.container_id = sql_number(row[1]) << 32U | sql_number(row[0]);
}

}  // namespace

int ServerInstance::release_of(SqlSession& session) {
  const std::string version = session.row(
      "SELECT MAX(VERSION) FROM SYS.PRODUCT_COMPONENT_VERSION WHERE PRODUCT LIKE '%Oracle%'", 1)[0];
  return sql_number<int>(version.substr(0, version.find('.')));
}

std::string ServerInstance::user_of(SqlSession& session) {
  return session.row("SELECT USER FROM SYS.DUAL", 1)[0];
}

ServerInstance ServerInstance::read(SqlSession& session) {
  ServerInstance instance{.release = release_of(session)};
  // From within a pluggable database too, these are of the database that owns the logs.
  const SqlSession::Texts row = session.row(
      "SELECT d.DBID, i.RESETLOGS_ID, d.DATABASE_ROLE, d.SUPPLEMENTAL_LOG_DATA_PK, "
      "d.SUPPLEMENTAL_LOG_DATA_ALL, "
      "DBTIMEZONE, TO_CHAR(SYSTIMESTAMP, 'TZH:TZM') FROM SYS.V_$DATABASE d, SYS.V_$DATABASE_INCARNATION i "
      "WHERE i.STATUS = 'CURRENT'",
      7);
  instance.facts = {.database_id = static_cast<std::uint32_t>(sql_number<std::int64_t>(row[0])),
                    .resetlogs_id = sql_number<std::uint32_t>(row[1]),
                    .charset = charset_of(session, "NLS_CHARACTERSET"),
                    .zone = row[5],
                    .host_offset_seconds = offset_seconds(row[6]),
                    .logs_keys = row[3] == "YES",
                    .logs_all_columns = row[4] == "YES"};
  instance.national_charset = charset_of(session, "NLS_NCHAR_CHARACTERSET");
  if (instance.release >= 12) read_container(session, instance.facts);
  if (row[2] != "PRIMARY") {
    instance.refusal = {
        .cause = std::format("The source is a {}, and only a primary's redo is read.", row[2]),
        .fix = "Name the primary database in source.url."};
  } else if (instance.release < 11) {
    instance.refusal = {.cause = std::format("The source is Oracle {}, older than 11.2.", instance.release),
                        .fix = "Upgrade it."};
  }
  return instance;
}

Scn read_current_scn(SqlSession& session) {
  return sql_number(session.row("SELECT CURRENT_SCN FROM SYS.V_$DATABASE", 1)[0]);
}

Scn mark_scn(SqlSession& session) {
  const Scn scn = read_current_scn(session);
  // A transaction that changes nothing, but has a commit in the log.
  session.run({.sql =
                   "DECLARE id VARCHAR2(200); BEGIN id := SYS.DBMS_TRANSACTION.LOCAL_TRANSACTION_ID(TRUE); "
                   "COMMIT WRITE IMMEDIATE WAIT; END;"});
  return scn;
}

Scn read_oldest_open_scn(SqlSession& session) {
  // First, for one that begins while the list is read. A start of zero is one that is not yet set.
  const Scn now = read_current_scn(session);
  const std::string oldest =
      session.row("SELECT MIN(START_SCN) FROM SYS.GV_$TRANSACTION WHERE START_SCN > 0", 1)[0];
  return oldest.empty() ? now : std::min(now, sql_number(oldest));
}

}  // namespace tc::oracle
