#include "sources/postgres/capture/digests.h"

#include <ranges>

namespace tc::pgsource {

pg::TypeCatalog read_digests(pg::Connection& connection, const Relations& relations,
                             const std::optional<Publication>& publication, std::span<ChosenTable> tables) {
  std::map<Oid, Outline> outlines = read_outlines(connection, relations_of(tables, relations));
  std::vector<Oid> used;
  for (const Outline& outline : outlines | std::views::values) used.append_range(outline.types);
  pg::TypeCatalog types;
  types.load(connection, std::move(used));

  for (ChosenTable& table : tables) {
    pg::Digest digest = pg::mixed(0, publication ? publication->stamp : "");
    // This stands for the bounds too. The columns and labels that they name are in the other digests.
    for (const Leaf& leaf : table.leaves) digest = pg::mixed(digest, leaf.membership);
    for (const std::string& descendant : table.descendants) digest = pg::mixed(digest, descendant);
    bool has_generated = false;
    for (const Oid oid : relations_of({&table, 1}, relations)) {
      const Outline& outline = outlines[oid];
      digest = pg::mixed(pg::mixed(digest, relations.at(oid).digest), outline.digest);
      for (const Oid type : outline.types) digest = pg::mixed(digest, types.digest(type));
      has_generated = has_generated || outline.has_generated;
    }
    if (!has_generated) table.digest = digest;
  }
  return types;
}

}  // namespace tc::pgsource
