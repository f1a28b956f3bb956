#include "connector/schema_change.h"

#include <absl/strings/str_join.h>

#include <format>
#include <ranges>

namespace tc {
namespace {

auto key_ids(const Schema& schema) {
  return schema.key | std::views::transform([&](std::size_t at) { return schema.columns[at].id; });
}

std::string obstacle_of(const Schema& from, const Schema& to) {
  if (!std::ranges::equal(key_ids(from), key_ids(to))) return "its key changed";
  for (const Column& column : to.columns) {
    const Column* was = find_column(from.columns, column.id);
    if (was == nullptr && !column.knows_older_rows)
      return std::format("the log does not tell what its rows hold in the new column {}", column.name);
    if (was != nullptr && (was->kind != column.kind || was->shape.element != column.shape.element ||
                           was->treatment != column.treatment)) {
      return std::format("its column {} changed its type", column.name);
    }
  }
  for (const Column& column : to.computed) {
    if (find_column(from.computed, column.id) == nullptr)
      return std::format("it has the new generated column {}", column.name);
  }
  return {};
}

void describe(std::span<const Column> from, std::span<const Column> to, std::vector<std::string>& steps) {
  for (const Column& was : from) {
    if (find_column(to, was.id) == nullptr) steps.push_back("dropped " + was.name);
  }
  for (const Column& column : to) {
    const Column* was = find_column(from, column.id);
    if (was == nullptr) {
      steps.push_back(std::format("added {} {}", column.name, column.declared_type));
      continue;
    }
    if (was->name != column.name) steps.push_back(std::format("renamed {} to {}", was->name, column.name));
    if (was->declared_type != column.declared_type)
      steps.push_back(std::format("changed {} to {}", column.name, column.declared_type));
  }
}

}  // namespace

SchemaChange::SchemaChange(SchemaPtr before, SchemaPtr after)
    : from(std::move(before)), to(std::move(after)), obstacle(obstacle_of(*from, *to)) {
  std::vector<std::string> steps;
  describe(from->columns, to->columns, steps);
  describe(from->computed, to->computed, steps);
  summary = steps.empty() ? "an enum gained a label, or a column a collation" : absl::StrJoin(steps, ", ");
}

}  // namespace tc
