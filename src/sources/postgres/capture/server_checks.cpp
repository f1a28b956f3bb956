#include "sources/postgres/capture/server_checks.h"

#include <algorithm>
#include <array>

namespace tc::pgsource {
namespace {

/// Earlier minor releases can lose changes to a table that was published while a transaction was open.
constexpr std::array kFirstSoundReleases{140018, 150013, 160009, 170005};

constexpr const char* kSettingsQuery = R"sql(
SELECT pg_is_in_recovery() AS standby, current_setting('wal_level') AS wal_level, current_database() AS database,
  current_setting('max_slot_wal_keep_size') AS keep_size, current_setting('synchronous_standby_names') AS standbys,
  current_setting('max_replication_slots')::int AS slots, (SELECT count(*) FROM pg_replication_slots) AS used_slots,
  has_database_privilege(current_database(), 'CREATE') AS may_create,
  EXISTS (SELECT FROM pg_roles WHERE (rolname = current_user AND (rolreplication OR rolsuper))
          OR (rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER'))) AS may_replicate)sql";

void check_settings(const pg::Tuple& row, bool needs_new_slot, Findings& findings) {
  if (row.flag("standby")) {
    findings.push_back({.cause = "The source is a standby.", .fix = "Point source.url at the primary."});
  }
  if (row.text("wal_level") != "logical") {
    findings.push_back({.cause = std::format("The source's wal_level is '{}'.", row.text("wal_level")),
                        .fix = "Change it, then restart PostgreSQL:",
                        .statements = {"ALTER SYSTEM SET wal_level = logical"}});
  }
  if (needs_new_slot && row.number("used_slots") >= row.number("slots")) {
    findings.push_back({.cause = "The source has no free replication slot.",
                        .fix = "Drop one that is unused, or allow more and restart PostgreSQL:",
                        .statements = {std::format("ALTER SYSTEM SET max_replication_slots = {}",
                                                   row.number("slots") + 4)}});
  }
  if (row.text("keep_size") == "-1") {
    findings.push_back(
        {.cause = "While the pipeline is stopped, the source keeps its log with no limit, which could "
                  "fill its disk.",
         .fix = "Set max_slot_wal_keep_size to what the disk can spare, and run `twincommit drop --yes` "
                "when the pipeline is no longer needed.",
         .is_warning = true});
  }
  if (row.text("standbys").contains('*')) {
    findings.push_back({.cause =
                            "The source's synchronous_standby_names has a *, so its commits could wait for "
                            "TwinCommit as for a standby.",
                        .fix = "Name the standbys there."});
  }
}

void check_publication(const Options& options, const Catalog& catalog, Findings& findings) {
  if (!catalog.publication) {
    findings.push_back({.cause = std::format("The source has no publication {}.", options.publication),
                        .fix = "Create it, or remove source.publication to have one made."});
  } else if (!catalog.publication->all_operations) {
    findings.push_back(
        {.cause = std::format("The publication {} leaves out some kinds of change.", options.publication),
         .fix = "Have its owner set publish = 'insert, update, delete, truncate'."});
  }
}

}  // namespace

Findings check_server(pg::Connection& connection, const Options& options, const Catalog& catalog,
                      bool needs_new_slot) {
  Findings findings;
  const int version = connection.server_version();
  for (const int sound : kFirstSoundReleases) {
    if (version / 10000 != sound / 10000 || version >= sound) continue;
    findings.push_back(
        {.cause = std::format("The source is PostgreSQL {}.{}, whose logical decoding can lose changes.",
                              version / 10000, version % 10000),
         .fix = std::format("Update it to {}.{} or later.", sound / 10000, sound % 10000)});
  }

  const pg::Result settings = connection.run(kSettingsQuery);
  const pg::Tuple row = settings.front();
  check_settings(row, needs_new_slot, findings);
  const std::string role = pg::identifier(connection.role());
  if (!row.flag("may_replicate")) {
    findings.push_back({.cause = std::format("The role {} may not read the source's log.", role),
                        .fix = "Give it the REPLICATION attribute (on Amazon RDS, the role rds_replication):",
                        .statements = {std::format("ALTER ROLE {} REPLICATION", role)}});
  }
  if (!options.owns_publication()) {
    check_publication(options, catalog, findings);
  } else if (!catalog.publication && !row.flag("may_create")) {
    findings.push_back({.cause = std::format("The role {} may not create a publication in the source.", role),
                        .fix = "Name an existing one in source.publication, or grant the right:",
                        .statements = {std::format("GRANT CREATE ON DATABASE {} TO {}",
                                                   pg::identifier(row.text("database")), role)}});
  }
  return findings;
}

}  // namespace tc::pgsource
