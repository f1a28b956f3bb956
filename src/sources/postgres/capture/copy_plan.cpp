#include "sources/postgres/capture/copy_plan.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "connector/source.h"
#include "sources/postgres/capture/partitions.h"

namespace tc::pgsource {
namespace {

constexpr std::uint64_t kSmallestPartBytes = 16 * kMiB;
constexpr std::uint64_t kLargestPartBytes = 64 * kMiB;
/// Sizes allowing, so that a table's workers end together.
constexpr std::uint64_t kLeastParts = 4;
/// Reading a leaf locks all its indexes until the part ends, and the server has room for few locks.
constexpr std::size_t kMostLeavesInPart = 16;

/// `sizes` has a row for each leaf. Its `stored` bytes include those of large values, which lie elsewhere.
std::vector<Part> cut_into_parts(const ChosenTable& table, const pg::Result& sizes) {
  std::uint64_t total = 0;
  for (const pg::Tuple size : sizes.tuples()) total += static_cast<std::uint64_t>(size.number("stored"));
  const std::uint64_t part_bytes = std::clamp(total / kLeastParts, kSmallestPartBytes, kLargestPartBytes);

  std::vector<Part> parts;
  for (const auto& [leaf, size] : std::views::zip(table.leaves, sizes.tuples())) {
    const auto bytes = static_cast<std::uint64_t>(size.number("stored"));
    const auto pages = static_cast<std::uint64_t>(size.number("pages"));
    const std::uint64_t count =
        std::max<std::uint64_t>(1, std::min(pages, (bytes + (part_bytes / 2)) / part_bytes));
    for (std::uint64_t at = 0; at < count; ++at) {
      std::string condition = at == 0 ? "true" : std::format("ctid >= '({},0)'", pages * at / count);
      if (at + 1 < count) condition += std::format(" AND ctid < '({},0)'", pages * (at + 1) / count);
      const bool joins_last = !parts.empty() && count == 1 &&
                              parts.back().ranges.size() < kMostLeavesInPart &&
                              parts.back().bytes + (bytes / 2) <= part_bytes;
      if (!joins_last) parts.emplace_back();
      Part& part = parts.back();
      part.ranges.push_back({.leaf = &leaf, .condition = std::move(condition)});
      part.bytes += bytes / count;
      part.expected_rows += size.number("rows") / static_cast<std::int64_t>(count);
    }
  }
  return parts;
}

}  // namespace

std::vector<Part> plan_parts(pg::Connection& connection, const ChosenTable& table) {
  if (!is_still_attached(connection, table)) throw altered_at_copy(table.schema);
  const auto attributes = read_attributes(connection, table.leaf_oids());
  std::vector<std::string> names;
  names.reserve(table.leaves.size());
  for (const Leaf& leaf : table.leaves) names.push_back(pg::identifier(leaf.relation.name));
  const pg::Result sizes = connection.query(
      R"sql(
    SELECT u.oid::oid AS r, pages, bytes + coalesce(pg_relation_size(reltoastrelid), 0) AS stored,
      CASE WHEN reltuples > 0 AND relpages > 0 THEN reltuples / relpages * pages
        ELSE pg_stat_get_live_tuples(u.oid) END::bigint AS rows
    FROM unnest($1::regclass[]) WITH ORDINALITY u (oid, n) LEFT JOIN pg_class c ON c.oid = u.oid,
      pg_relation_size(u.oid) bytes, int8div(bytes, current_setting('block_size')::int) pages ORDER BY n)sql",
      {pg::array_text(names)});

  for (const auto& [leaf, size] : std::views::zip(table.leaves, sizes.tuples())) {
    const auto now = attributes.find(leaf.relation.oid);
    if (size.oid("r") != leaf.relation.oid || now == attributes.end() || shape_of(now->second) != leaf.shape)
      throw altered_at_copy(table.schema);
  }
  return cut_into_parts(table, sizes);
}

}  // namespace tc::pgsource
