#include "agent/preflight.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "io/spill_file.h"

namespace tc {

bool Preflight::passed() const {
  return std::ranges::all_of(source, &Finding::is_warning) &&
         std::ranges::all_of(target, &Finding::is_warning);
}

Preflight preflight(Source& source, Target& target, const Settings& settings,
                    const std::optional<PipelineState>& stored, const std::stop_token& stop) {
  SourceReport report = source.check(stored, stop);
  Preflight result{.source = std::move(report.findings), .tables = report.tables.size()};
  TargetCheck request{.source = {.database_identity = report.database_identity, .tables = settings.tables}};
  for (const SourceTable& table : report.tables) {
    if (table.problem) result.source.push_back(*table.problem);
    request.tables.push_back(table.schema);
  }
  result.target = target.check(request, stop);
  try {
    // The folder itself is made only when it is first needed.
    const SpillFile trial(nearest_existing(settings.spill_dir));
  } catch (const Error& error) {
    result.target.push_back(Finding::of(error));
  }
  return result;
}

void require_no_mistyped_table(Source& source, const TableFilter& filter, const PipelineState& stored,
                               const std::stop_token& stop) {
  const auto leaving = std::ranges::find_if(stored.tables, [&](const TableRecord& record) {
    return record.state != TableState::dropped && !filter.includes(record.name) &&
           !filter.excludes(record.name);
  });
  if (leaving == stored.tables.end()) return;
  const std::vector<TableName> names{std::from_range,
                                     stored.tables | std::views::transform(&TableRecord::name)};
  const Findings unknown = unmatched_patterns({.include = filter.include}, names);
  if (unknown.empty()) return;
  for (const Finding& finding : source.check(stored, stop).findings) {
    if (!std::ranges::contains(unknown, finding.cause, &Finding::cause)) continue;
    throw Error(ErrorKind::needs_operator,
                std::format("{} And {} is no longer chosen.", finding.cause, leaving->name.text()),
                finding.fix + " If both are meant, start once without that pattern.");
  }
}

bool is_other_source(Source& source, const PipelineState& stored, const std::stop_token& stop) try {
  return std::ranges::any_of(source.check(stored, stop).findings, &Finding::is_other_source);
} catch (const Error& error) {
  return Finding::of(error).is_other_source;
}

Error not_started(const Settings& settings) {
  return {ErrorKind::needs_operator, "The pipeline " + settings.pipeline + " has not been started.",
          "Run `twincommit run` first."};
}

}  // namespace tc
