#include "sources/postgres/capture/expressions.h"

#include <algorithm>
#include <format>
#include <ranges>

namespace tc::pgsource {
namespace {

/// The root's generated column, if it is plain that a leaf's has the same expression.
const Attribute* find_same_expression(const Attribute& generated, std::span<const Attribute> leaf,
                                      std::span<const Attribute> root) {
  const auto namesake = std::ranges::find(root, generated.name, &Attribute::name);
  if (namesake == root.end() || namesake->tree != generated.tree) return nullptr;
  const auto has_same_name = [&](std::uint32_t input) {
    return std::ranges::find(leaf, input, &Attribute::number)->name ==
           std::ranges::find(root, input, &Attribute::number)->name;
  };
  return std::ranges::all_of(generated.inputs, has_same_name) ? &*namesake : nullptr;
}

}  // namespace

void Expressions::fill(pg::Connection& connection, std::span<const ChosenTable> tables,
                       pg::TypeCatalog& types, std::map<Oid, std::vector<Attribute>>& attributes) {
  std::map<std::string, std::string> current;
  const auto expression_of = [&](Oid relation, const Attribute& attribute) {
    std::string stamp = attribute.expression_stamp + attribute.functions;
    types.load(connection, attribute.named_types);
    for (const Oid type : attribute.named_types) stamp += std::format(" {}", types.digest(type));
    const auto known = by_stamp_.find(stamp);
    return current[stamp] =
               known != by_stamp_.end() ? known->second : read_expression(connection, relation, attribute);
  };
  const auto is_generated = [](const Attribute& attribute) { return !attribute.expression_stamp.empty(); };
  for (const ChosenTable& table : tables) {
    std::vector<Attribute>& root = attributes[table.oid];
    for (Attribute& attribute : root | std::views::filter(is_generated))
      attribute.expression = expression_of(table.oid, attribute);
    // A partition can have an expression of its own.
    for (const Oid leaf : table.leaf_oids()) {
      if (leaf == table.oid) continue;
      for (Attribute& attribute : attributes[leaf] | std::views::filter(is_generated)) {
        const Attribute* same = find_same_expression(attribute, attributes[leaf], root);
        attribute.expression = same != nullptr ? same->expression : expression_of(leaf, attribute);
      }
    }
  }
  by_stamp_ = std::move(current);
}

}  // namespace tc::pgsource
