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
  if (options.mode == Mode::merge || log.files().empty()) return std::nullopt;

  // A log keeps its old rows, so its columns can be added to but not changed.
  const std::string column = misfit_column(log, LakeSchema(schema, options), /*may_add=*/true);
  if (column.empty()) return std::nullopt;
  return refuse(
      std::format(
          "its column {} has another type or stored name there, and append mode cannot change one yet.",
          column),
      "Copy its history elsewhere, and remove the table to start a new one.");
}

std::string misfit_column(const TableLog& log, const LakeSchema& schema, bool may_add) {
  const std::vector<LakeColumn> present = log.columns();
  for (const LakeColumn& column : schema.columns()) {
    const auto found = std::ranges::find(present, column.stored_name, &LakeColumn::stored_name);
    const bool may_be_new = may_add ? column.name != "_tc_op" : column.name == kRescuedColumn;
    if (found == present.end() ? !may_be_new : found->type_text() != column.type_text()) return column.name;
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
