#include "sources/postgres/capture/chosen_table.h"

#include <algorithm>
#include <ranges>

namespace tc::pgsource {

SourceTable ChosenTable::reported(std::string database) const {
  SourceTable table{.identity = identity(),
                    .database = std::move(database),
                    .problem = any_problem(),
                    .estimated_bytes = estimated_bytes()};
  const bool holds_rows = !leaves.empty() && leaves.front().relation.oid == oid;
  (holds_rows ? table.children : table.partitions) = descendants;
  return table;
}

std::uint64_t ChosenTable::estimated_bytes() const {
  std::uint64_t bytes = 0;
  for (const Leaf& leaf : leaves) bytes += leaf.relation.estimated_bytes;
  return bytes;
}

std::vector<Oid> ChosenTable::leaf_oids() const {
  return leaves | std::views::transform([](const Leaf& leaf) { return leaf.relation.oid; }) |
         std::ranges::to<std::vector>();
}

std::optional<Finding> ChosenTable::any_problem() const {
  const auto held =
      std::ranges::find_if(leaves, [](const Leaf& leaf) { return !leaf.is_new && leaf.obstacle; });
  return problem || held == leaves.end() ? problem : held->obstacle;
}

bool ChosenTable::has_new_leaves() const { return std::ranges::any_of(leaves, &Leaf::is_new); }

std::vector<Oid> relations_of(std::span<const ChosenTable> tables, const Relations& relations) {
  std::vector<Oid> oids;
  for (const ChosenTable& table : tables) {
    if (relations.at(table.oid).is_partitioned) oids.push_back(table.oid);
    oids.append_range(table.leaf_oids());
  }
  return oids;
}

}  // namespace tc::pgsource
