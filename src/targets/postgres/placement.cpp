#include "targets/postgres/placement.h"

#include <format>

namespace tc::pgtarget {

Placement place(pg::Connection& connection, const Options& options, const Schema& schema) {
  const TableName destination = options.destination(schema.name);
  const auto refuse = [&](std::string_view cause, std::string fix) {
    return Placement{.refusal = Finding{.cause = std::format("Cannot write {} to {} in the target: {}",
                                                             schema.name.text(), destination.text(), cause),
                                        .fix = std::move(fix)}};
  };
  if (destination.schema.size() > pg::kMaxNameBytes || destination.table.size() > pg::kMaxNameBytes) {
    return refuse("a name has more than 63 bytes.", "Shorten target.table.");
  }
  if (destination.schema == options.state_schema &&
      (destination.table == "pipelines" || destination.table == "tables")) {
    return refuse("the pipeline's state is kept there.", "Change target.table or target.state_schema.");
  }

  pg::TypeCatalog types;
  const std::optional<TargetTable> existing = describe_table(connection, types, destination, schema);
  if (!existing) return {};

  const std::optional<Claim> claim = StateStore(options).claim_on(connection, existing->oid);
  if (claim && (claim->pipeline != options.pipeline || claim->source != schema.name)) {
    return refuse(
        std::format("that table is the pipeline {}'s copy of {}.", claim->pipeline, claim->source.text()),
        "Change target.table, or leave the table to one of the two.");
  }
  if (claim && claim->created && claim->definition != schema.definition() &&
      (existing->misfit || !existing->has_same_columns || !existing->has_key_index)) {
    return {.way = Placement::Way::replace};
  }
  if (!claim && existing->is_readable &&
      !connection.run("SELECT FROM " + existing->only() + " LIMIT 1").empty()) {
    return refuse("that table holds rows, and is not this pipeline's.",
                  "Empty, rename or drop it, or change target.table.");
  }
  if (existing->misfit) return {.refusal = existing->misfit};
  return {.way = claim ? Placement::Way::refill : Placement::Way::adopt, .created = claim && claim->created};
}

}  // namespace tc::pgtarget
