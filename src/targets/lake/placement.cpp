#include "targets/lake/placement.h"

#include <algorithm>
#include <format>

namespace tc::lake {

std::unique_ptr<TableLog> open_log(ObjectStore& store, const Options& options, const TableName& table) {
  std::string folder = options.table_folder(table);
  return options.format == Format::delta ? open_delta_log(store, options, std::move(folder))
                                         : open_plain_log(store, std::move(folder));
}

std::optional<Finding> refusal_of(const TableLog& log, const SchemaPtr& schema, std::int64_t pipeline,
                                  const ObjectStore& store, const Options& options) {
  const std::string folder = options.table_folder(schema->name);
  const auto refuse = [&](std::string_view cause, std::string fix) {
    return Finding{
        .cause = std::format("Cannot write {} to {}: {}", schema->name.text(), store.url(folder), cause),
        .fix = std::move(fix)};
  };
  const std::string move_it = "Move or remove that folder, or change target.path.";
  if (!schema->computed.empty()) {
    return refuse(
        std::format("the source's log does not carry its generated column {}, and a lake cannot compute it.",
                    schema->computed.front().name),
        "From PostgreSQL 18 the log carries stored ones. Otherwise add the table to source.exclude.");
  }
  if (folder.starts_with(options.shared_folder() + "_twincommit/"))
    return refuse("pipelines keep their state there.", "Change target.path.");
  if (const std::string obstacle = log.obstacle(); !obstacle.empty()) return refuse(obstacle, move_it);
  const bool is_ours = log.stamp().value_or(Stamp{.pipeline = -1}).pipeline == pipeline;
  if (!is_ours && !log.files().empty())
    return refuse("that table holds rows, and is not this pipeline's.", move_it);
  if (options.mode == Mode::merge || log.files().empty()) return std::nullopt;

  // A log keeps its old rows, so its columns can be added to but not changed.
  const LakeSchema lake(schema, options);
  const auto present = log.columns();
  for (const LakeColumn& column : lake.columns()) {
    const auto found = present.find(column.stored_name);
    if (found == present.end() ? column.name == "_tc_op" : found->second != column.type_text()) {
      return refuse(
          std::format(
              "its column {} has another type or stored name there, and append mode cannot change one yet.",
              column.name),
          "Move that folder away, to keep its history and start a new one.");
    }
  }
  return std::nullopt;
}

Finding shared_folder(const TableName& one, const TableName& other) {
  return {.cause = std::format("Both {} and {} would go to the same folder.", one.text(), other.text()),
          .fix = "Put both {schema} and {table} in target.path, or leave one of them out."};
}

}  // namespace tc::lake
