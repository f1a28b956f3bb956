#include "targets/lake/placement.h"

#include <algorithm>
#include <format>

namespace tc::lake {

std::optional<Finding> refusal_of(const TableLog& log, const SchemaPtr& schema, std::int64_t pipeline,
                                  const Options& options) {
  const auto refuse = [&](std::string_view cause, std::string fix) {
    return Finding{.cause = std::format("Cannot write {} to {}: {}", schema->name.text(), log.url(), cause),
                   .fix = std::move(fix)};
  };
  const std::string move_it =
      options.catalog.type == CatalogType::none
          ? "Move or remove that folder, or change target.path."
          : "Remove that table from the catalog, and its folder, or change target.path and the namespace.";
  if (log.folder().starts_with(options.shared_folder() + "_twincommit/"))
    return refuse("pipelines keep their state there.", "Change target.path.");
  if (const std::string obstacle = log.obstacle(); !obstacle.empty()) return refuse(obstacle, move_it);
  const bool is_ours = log.stamp().value_or(Stamp{.pipeline = -1}).pipeline == pipeline;
  if (!is_ours && !log.files().empty())
    return refuse("that table holds rows, and is not this pipeline's.", move_it);
  return std::nullopt;
}

std::string misfit_column(const TableLog& log, const SchemaPtr& schema, const Options& options) {
  const std::vector<LakeColumn> present = log.columns();
  const LakeSchema lake(schema, options, present);
  for (const LakeColumn& column : lake.columns()) {
    const auto found = std::ranges::find(present, column.name, &LakeColumn::name);
    if (found == present.end() ? column.name != kRescuedColumn : found->type_text() != column.type_text())
      return column.name;
  }
  return {};
}

std::optional<Finding> Claims::claim(const TableName& table) {
  const std::scoped_lock lock(mutex_);
  const TableName& holder = folders_.try_emplace(options_.table_folder(table), table).first->second;
  if (holder != table) {
    return Finding{
        .cause = std::format("Both {} and {} would go to the same folder.", holder.text(), table.text()),
        .fix = "Put both {schema} and {table} in target.path, or leave one of them out."};
  }
  if (options_.catalog.type == CatalogType::none) return std::nullopt;
  const auto& [name, namesake] = *names_.try_emplace(options_.catalog.name_of(table).text(), table).first;
  if (namesake == table) return std::nullopt;
  return Finding{.cause = std::format("Both {} and {} would have the same name in the catalog, {}.",
                                      namesake.text(), table.text(), name),
                 .fix = "Put {schema} in target.catalog.namespace, or leave one of them out."};
}

}  // namespace tc::lake
