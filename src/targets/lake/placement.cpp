#include "targets/lake/placement.h"

#include <algorithm>
#include <format>

#include "targets/lake/state.h"

namespace tc::lake {
namespace {

/// Of one of those pipelines that keeps its state beside ours. Else empty.
std::string name_of_neighbour(ObjectStore& store, std::span<const std::int64_t> pipelines, Options options) {
  if (pipelines.empty()) return {};
  for (const std::string& folder : store.list(options.shared_folder() + "_twincommit/")) {
    if (!folder.ends_with('/')) continue;
    options.pipeline = folder.substr(0, folder.size() - 1);
    try {
      if (std::ranges::contains(pipelines, LakeState(store, options).pipeline)) return options.pipeline;
    } catch (const Error& error) {
      // Another pipeline's trouble is not to stop this one.
      if (error.kind() == ErrorKind::transient) throw;
    }
  }
  return {};
}

}  // namespace

std::optional<Finding> refusal_of(ObjectStore& store, const TableLog& log, const SchemaPtr& schema,
                                  std::int64_t pipeline, const Options& options) {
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
  const std::optional<Stamp>& stamp = log.stamp();
  if (stamp && stamp->pipeline == pipeline) return std::nullopt;
  if (!log.files().empty()) return refuse("that table holds rows, and is not this pipeline's.", move_it);
  const std::string owner = name_of_neighbour(store, log.pipelines(), options);
  if (!owner.empty()) return refuse(std::format("that table is the pipeline {}'s.", owner), move_it);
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
