#include "sources/postgres/capture/lineage.h"

#include <xxhash.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace tc::pgsource {
namespace {

using Json = nlohmann::json;

/// A stored horizon is renewed at this age, long before its 32 bits could be taken for a later one.
constexpr std::uint64_t kOldestHorizon = 100'000'000;

std::string digest(const std::string& text) {
  return std::format("{:x}", XXH3_64bits(text.data(), text.size()));
}

Json marks_of(const ChosenTable& table) {
  std::string types;
  for (const UserType& type : table.schema.user_types) {
    types += type.name + type.structure + pg::array_text(type.labels);
  }
  Json leaves = Json::object();
  for (const Leaf& leaf : table.leaves) {
    std::string columns;
    for (const Attribute& attribute : leaf.relation.attributes) columns += attribute.stamp + ' ';
    Json& marks = leaves[std::to_string(leaf.relation.oid)] = {
        {"membership", leaf.membership},
        {"key", table.schema.key.empty() ? 0 : leaf.relation.primary_key_constraint},
        {"file", leaf.relation.file},
        {"columns", digest(columns)}};
    for (const auto& formula : leaf.formulas) {
      const std::string& name = table.schema.columns[formula->column].name;
      const auto attribute = std::ranges::find(leaf.relation.attributes, name, &Attribute::name);
      marks["expressions"].push_back(attribute->expression_id);
      // A new name in a query changes no row, but the log must be read with it from then on.
      marks["queries"].push_back(digest(formula->query));
    }
  }
  return {{"oid", table.oid}, {"types", digest(types)}, {"leaves", std::move(leaves)}};
}

/// A rewriting ALTER stamps every row anew, and VACUUM FULL and CLUSTER do not. So one row from before the
/// earlier reading proves that there was no such ALTER.
bool has_row_from_before(pg::Connection& connection, const Leaf& leaf, std::uint64_t horizon) try {
  return !connection
              .query(
                  std::format(
                      "SELECT FROM (SELECT xmin FROM ONLY {} LIMIT 10000) s WHERE age(xmin) > age($1::xid) "
                      "LIMIT 1",
                      pg::identifier(leaf.relation.name)),
                  {std::to_string(static_cast<Xid>(horizon))})
              .empty();
} catch (const pg::ServerError& error) {
  // A copy is the safe answer, and the other tables need not wait for it.
  if (error.sqlstate() != pg::sqlstate::kLockNotAvailable) throw;
  return false;
}

std::string discontinuity(pg::Connection& connection, const Json& earlier, const Json& now,
                          const ChosenTable& table, std::uint64_t horizon) {
  if (earlier.at("oid") != now.at("oid")) return "another table took its name";
  if (earlier.at("types") != now.at("types")) return "a type that it uses was altered";
  if (earlier.at("leaves").size() != table.leaves.size()) return "its partitions changed";
  for (const Leaf& leaf : table.leaves) {
    const std::string oid = std::to_string(leaf.relation.oid);
    if (!earlier.at("leaves").contains(oid)) return "its partitions changed";
    const Json& was = earlier.at("leaves").at(oid);
    const Json& is = now.at("leaves").at(oid);
    if (was.at("membership") != is.at("membership"))
      return "it or a partition left the publication or the table";
    // The log is applied by key, which goes wrong if two rows had the same one meanwhile.
    if (was.at("key") != is.at("key")) return "its primary key was made anew";
    if (was.value("expressions", Json()) != is.value("expressions", Json()))
      return "the expressions of its generated columns changed";
    // A relation that the publication does not list by name can have been unlogged for a while.
    const bool suspect = was.at("columns") != is.at("columns") || leaf.relation.listing == 0;
    if (was.at("file") != is.at("file") && suspect && !has_row_from_before(connection, leaf, horizon)) {
      return "it may have been rewritten with nothing in the log";
    }
  }
  return {};
}

}  // namespace

Continuation continue_lineage(pg::Connection& connection, const std::string& earlier,
                              const ChosenTable& table, const Visibility& visibility) {
  const Json now = marks_of(table);
  Continuation next{.lineage = Json{{"marks", now}, {"horizon", visibility.horizon()}}.dump()};
  if (earlier.empty()) return next;
  const Json was = Json::parse(earlier);
  const std::uint64_t horizon = was.at("horizon");
  if (was.at("marks") != now) {
    next.discontinuity = discontinuity(connection, was.at("marks"), now, table, horizon);
  } else if (visibility.horizon() - horizon < kOldestHorizon) {
    next.lineage = earlier;
  }
  return next;
}

}  // namespace tc::pgsource
