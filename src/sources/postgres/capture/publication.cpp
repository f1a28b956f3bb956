#include "sources/postgres/capture/publication.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <ranges>

namespace tc::pgsource {
namespace {

/// Each table takes a lock until the statement commits.
constexpr std::ptrdiff_t kTablesPerStatement = 100;

/// Returns why, for each table that the server refused.
std::map<TableName, std::string> alter(pg::Connection& connection, const std::string& publication,
                                       std::string_view action, const std::vector<TableName>& tables) {
  const auto attempt = [&](auto&& group) -> std::string {
    const std::string list = absl::StrJoin(
        group, ", ", [](std::string* to, const TableName& name) { *to += "ONLY " + pg::identifier(name); });
    try {
      connection.run(
          std::format("ALTER PUBLICATION {} {} TABLE {}", pg::identifier(publication), action, list));
      return {};
    } catch (const pg::ServerError& error) {
      return error.what();
    }
  };
  std::map<TableName, std::string> refused;
  for (const auto group : tables | std::views::chunk(kTablesPerStatement)) {
    if (group.size() > 1 && attempt(group).empty()) continue;
    for (const TableName& table : group) {
      if (std::string cause = attempt(std::views::single(table)); !cause.empty())
        refused[table] = std::move(cause);
    }
  }
  return refused;
}

std::vector<TableName> unpublished_leaves(const ChosenTable& table) {
  std::vector<TableName> names;
  for (const Leaf& leaf : table.leaves) {
    if (!table.problem && !leaf.obstacle && leaf.relation.listing == 0) names.push_back(leaf.relation.name);
  }
  return names;
}

}  // namespace

void create_publication(pg::Connection& connection, const std::string& name) {
  drop_publication(connection, name);
  connection.run(
      std::format("CREATE PUBLICATION {}{}", pg::identifier(name),
                  connection.server_version() >= 180000 ? " WITH (publish_generated_columns = stored)" : ""));
}

void drop_publication(pg::Connection& connection, const std::string& name) {
  if (read_publication(connection, name)) connection.run("DROP PUBLICATION " + pg::identifier(name));
}

Catalog publish_and_read(pg::Connection& connection, const Options& options, Role role, CatalogReader& reader,
                         const std::set<pg::Digest>& held) {
  Catalog catalog = reader.read(connection, held);
  if (!options.owns_publication() || !catalog.publication) return catalog;

  // A table that has lost its identity cannot be written while it is published, so this comes first.
  if (role == Role::owner) alter(connection, options.own_publication(), "DROP", catalog.surplus);
  std::map<TableName, std::string> refused;
  // More tables can appear between publishing and the next reading.
  for (int round = 0; role == Role::owner && round < 3; ++round) {
    std::vector<TableName> missing;
    for (const ChosenTable& table : catalog.tables) missing.append_range(unpublished_leaves(table));
    std::erase_if(missing, [&](const TableName& leaf) { return refused.contains(leaf); });
    if (missing.empty()) break;
    refused.merge(alter(connection, options.own_publication(), "ADD", missing));
    catalog.tables.clear();  // Or there would be two of each for a while.
    catalog = reader.read(connection, held);
  }
  for (ChosenTable& table : catalog.tables) {
    for (Leaf& leaf : table.leaves) {
      if (leaf.relation.listing != 0 || leaf.obstacle) continue;
      const TableName& name = leaf.relation.name;
      leaf.obstacle = {.cause = std::format("{} is not published yet. {}", name.text(), refused[name]),
                       .fix = "End any long lock on it. Publishing is tried again every few seconds."};
    }
  }
  return catalog;
}

}  // namespace tc::pgsource
