#include "cli/commands.h"

#include <algorithm>
#include <format>
#include <iostream>
#include <print>
#include <ranges>
#include <set>

#include "agent/preflight.h"
#include "agent/verify/verifier.h"
#include "cli/assembly.h"
#include "cli/changes.h"
#include "cli/signals.h"
#include "io/log.h"
#include "observe/mcp.h"
#include "observe/report.h"
#include "observe/verdicts.h"
#include "sources/oracle/source.h"

namespace tc {
namespace {

Status stopped_status(const Config& config) {
  Status status = first_status(config);
  status.state = RunState::stopped;
  status.is_live = false;
  return status;
}

std::jthread show_progress(const Monitor& monitor, bool wanted) {
  if (!wanted) return {};
  return std::jthread([&monitor](const std::stop_token& stop) {
    try {
      while (true) {
        log::show_progress(progress_line(monitor.status()));
        sleep_for(250ms, stop);
      }
    } catch (const Stopped&) {
      log::show_progress("");
    }
  });
}

int report_left_behind(const std::vector<TableRecord>& tables) {
  for (const TableRecord& table : tables) {
    log::error(std::format("{} is left behind. {}", table.name.text(), table.reason),
               {.table = table.name.text(), .fix = table.fix});
  }
  return tables.empty() ? kDone : kFailed;
}

void print_findings(const Findings& findings, std::string_view side) {
  for (const Finding& finding : findings) {
    std::println("{}: {}\nfix: {}", finding.is_warning ? "warning" : "error", finding.cause, finding.fix);
    for (const std::string& statement : finding.statements)
      std::println("    {};  -- in the {}", statement, side);
  }
}

/// Runs each statement that is not in `tried`. False if there was none.
template <class Side>
bool run_fixes(Side& side, std::string_view name, const Findings& findings, std::set<std::string>& tried) {
  bool any = false;
  for (const std::string& statement :
       findings | std::views::transform(&Finding::statements) | std::views::join) {
    if (!tried.insert(std::format("{} {}", name, statement)).second) continue;
    any = true;
    try {
      side.execute(statement);
      std::println("Ran in the {}: {};", name, statement);
    } catch (const Error& error) {
      std::println("Could not run in the {}: {};\n    {}", name, statement, error.what());
    }
  }
  return any;
}

Status stored_status(const Config& config) {
  const Assembly parts(config);
  const PipelineState state = parts.target->load({}).value_or(PipelineState());
  Status status = stopped_status(config);
  if (state.is_owned) status.state = RunState::running;
  for (const TableRecord& record : state.tables) {
    TableStatus table = TableStatus::of(record);
    const bool was_interrupted = table.state == TableState::copying || table.state == TableState::catching_up;
    if (was_interrupted && !state.is_owned) table.state = TableState::pending;
    status.show(record.name, std::move(table));
  }
  if (state.checkpoint.resume.empty()) return status;
  status.position = parts.source->describe(state.checkpoint.position);
  try {
    status.log = parts.source->gauges(state.checkpoint);
    // Where the gauges show no log for it there may be a gap, which the check puts into words.
    const bool has_log =
        status.log.retained_bytes ? status.log.retained_bytes > 0 : status.log.lag_bytes.has_value();
    const Findings findings = has_log ? Findings() : parts.source->check(state, {}).findings;
    if (const auto gap = std::ranges::find(findings, false, &Finding::is_warning); gap != findings.end())
      status.error = *gap;
  } catch (const Error& error) {
    status.error = Finding::of(error);
  }
  return status;
}

/// From the running instance, or else from the checkpoint.
std::string current_status(const Config& config) {
  std::optional<std::string> status = fetch_status(config.metrics);
  return status && speaks_for(*status, first_status(config)) ? std::move(*status)
                                                             : status_json(stored_status(config));
}

std::vector<TableName> resolve(const std::vector<std::string>& patterns,
                               const std::vector<TableRecord>& known) {
  std::vector<TableName> names;
  for (const std::string& pattern : patterns) {
    const std::size_t before = names.size();
    // Dropped tables count only if it matches no other.
    for (const bool is_dropped : {false, true}) {
      if (names.size() > before) break;
      for (const TableRecord& record : known) {
        if ((record.state == TableState::dropped) == is_dropped && matches(pattern, record.name))
          names.push_back(record.name);
      }
    }
    if (names.size() == before) {
      throw Error(ErrorKind::usage, std::format("The pipeline has no table {}.", pattern),
                  "Write it as schema.table, as `twincommit status` lists it.");
    }
  }
  return names;
}

void repair_tables(const Config& config, Assembly& parts, std::vector<Verdict>& verdicts,
                   const std::stop_token& stop) {
  auto differing = verdicts | std::views::filter(
                                  [](const Verdict& one) { return one.result == Verdict::Result::differs; });
  const std::vector<TableRecord> failed = parts.pipeline.resync(
      differing | std::views::transform(&Verdict::table) | std::ranges::to<std::vector>(), stop);
  report_left_behind(failed);
  TableFilter copied;
  for (const Verdict& verdict : differing) {
    if (!std::ranges::contains(failed, verdict.table, &TableRecord::name))
      copied.include.push_back(verdict.table.text());
  }
  if (copied.include.empty()) return;
  // In append mode a copy only adds files, and the instance that made it may have other settings.
  for (const Verdict& again :
       verify(*parts.source, *parts.target, config.settings, copied, [](const Verdict&) {}, stop)) {
    const auto first = std::ranges::find(differing, again.table, &Verdict::table);
    if (first == differing.end()) continue;
    first->is_repaired = again.result == Verdict::Result::equal;
    if (first->is_repaired) continue;
    log::error(std::format("A new copy does not mend {}. {}", again.table.text(),
                           again.reason.empty() ? "Its rows still differ." : again.reason),
               {.table = again.table.text(),
                .fix = config.settings.keeps_history ? "Restore its files. Or move the table's folder away, "
                                                       "and with it its history, and resync it."
                                                     : "See that a running instance has this configuration, "
                                                       "and that nothing else writes to the table."});
  }
}

}  // namespace

int check_command(const Config& config, bool fix) {
  const Assembly parts(config);
  const std::optional<PipelineState> stored = parts.target->load({});
  Preflight checked;
  // Mending one problem of a table can bring its next to light.
  std::set<std::string> tried;
  for (bool again = true; again;) {
    checked = preflight(*parts.source, *parts.target, config.settings, stored, {});
    again = fix && run_fixes(*parts.source, "source", checked.source, tried);
    again = (fix && run_fixes(*parts.target, "target", checked.target, tried)) || again;
  }
  print_findings(checked.source, "source");
  print_findings(checked.target, "target");
  if (const std::string advice = parts.target->advice(); !advice.empty()) std::println("{}", advice);
  if (!checked.passed()) {
    std::println("The check failed.{}",
                 fix ? " Any statements still shown need a role with more rights, such as the owner."
                     : " `twincommit check --fix` runs any statements shown.");
    return kFailed;
  }
  std::println("The check passed: {} table{} can be replicated.", checked.tables,
               checked.tables == 1 ? "" : "s");
  return kDone;
}

int run_command(const Config& config, bool once, bool shows_progress) {
  const std::stop_token stop = stop_on_signal(once ? kFailed : kDone);
  Assembly parts(config);
  const StatusServer server(config.metrics, parts.monitor);
  const std::jthread progress = show_progress(parts.monitor, shows_progress);
  if (once) {
    const int status = report_left_behind(parts.pipeline.run_once(stop));
    log::info(std::format("Done: {} rows copied and {} changes applied.",
                          parts.monitor.status().counters.copied_rows,
                          parts.monitor.status().counters.changes));
    return status;
  }
  try {
    parts.pipeline.run(stop);
  } catch (const Stopped&) {
    log::info("Stopped.");
  }
  return kDone;
}

int status_command(const Config& config, bool json) {
  const std::string status = current_status(config);
  std::print("{}", json ? status : status_text(status));
  return kDone;
}

int mcp_command(const Config& config) {
  const auto status = [&] {
    try {
      return current_status(config);
    } catch (const Error& error) {
      Status unknown = stopped_status(config);
      unknown.error = {
          .cause = std::format("The checkpoint cannot be read, nor whether an instance runs elsewhere. {}",
                               error.what()),
          .fix = error.fix()};
      return status_json(unknown);
    }
  };
  const auto check_source = [&] {
    const Assembly parts(config);
    SourceReport report = parts.source->check(parts.target->load({}), {});
    for (const SourceTable& table : report.tables) {
      if (table.problem) report.findings.push_back(*table.problem);
    }
    return report.findings;
  };
  std::ios::sync_with_stdio(false);  // or each byte is read by a call of its own
  serve_mcp({.status = status, .check_source = check_source}, std::cin, std::cout);
  return kDone;
}

int resync_command(const Config& config, const std::vector<std::string>& tables, bool shows_progress) {
  const std::stop_token stop = stop_on_signal();
  Assembly parts(config);
  const std::vector<TableName> names =
      resolve(tables, parts.target->load(stop).value_or(PipelineState()).tables);
  const std::jthread progress = show_progress(parts.monitor, shows_progress);
  const int status = report_left_behind(parts.pipeline.resync(names, stop));
  if (status == kDone) log::info("The resync is done.");
  return status;
}

int verify_command(const Config& config, const std::vector<std::string>& tables, bool json, bool repair) {
  using Result = Verdict::Result;
  const std::stop_token stop = stop_on_signal();
  Assembly parts(config);
  if (const auto state = tables.empty() ? std::nullopt : parts.target->load(stop))
    resolve(tables, state->tables);
  const auto show = [&](const Verdict& verdict) {
    if (!json) std::cout << verdict_text(verdict) << std::flush;
  };
  std::vector<Verdict> verdicts =
      verify(*parts.source, *parts.target, config.settings, {.include = tables}, show, stop);

  if (verdicts.empty()) {
    throw Error(ErrorKind::needs_operator, "There is no table to compare: none of the source's is chosen.",
                "Correct source.tables. `twincommit status` lists those that the pipeline has had.");
  }
  const bool differs = std::ranges::contains(verdicts, Result::differs, &Verdict::result);
  if (repair && differs) repair_tables(config, parts, verdicts, stop);
  const auto equal = std::ranges::count(verdicts, Result::equal, &Verdict::result);
  const auto repaired = std::ranges::count_if(verdicts, &Verdict::is_repaired);
  if (json) {
    std::print("{}", verdicts_json(verdicts));
  } else {
    std::println("{} of {} tables are equal.{}", equal, verdicts.size(),
                 !differs ? ""
                 : repair ? std::format(" {} copied again.", repaired)
                          : " `twincommit verify --repair` copies those that differ.");
  }
  return equal + repaired == std::ssize(verdicts) ? kDone : kFailed;
}

int changes_command(const Config& config) {
  const std::stop_token stop = stop_on_signal();
  return print_changes(*source_of(config), config.settings, stop) ? kDone : kFailed;
}

int dictionary_command(const Config& config) {
  const auto* source = std::get_if<oracle::Options>(&config.source);
  if (source == nullptr || source->url.empty()) {
    throw Error(ErrorKind::usage, "A dictionary is read from an Oracle server.",
                "Give `type: oracle` and source.url.");
  }
  std::println("{}", oracle::export_dictionary(*source));
  return kDone;
}

int maintain_command(const Config& config) {
  const std::stop_token stop = stop_on_signal();
  const std::optional<Findings> failures = Assembly(config).pipeline.maintain(stop);
  if (!failures) {
    std::println("This target needs no maintenance: only Delta and Iceberg tables do.");
    return kDone;
  }
  for (const Finding& failure : *failures) log::error(failure.cause, {.fix = failure.fix});
  if (!failures->empty()) return kFailed;
  std::println("The maintenance is done.");
  return kDone;
}

int drop_command(const Config& config, bool force) {
  if (const std::optional<Finding> kept = Assembly(config).pipeline.drop(force)) {
    log::error("The pipeline's state is gone from the target. " + kept->cause, {.fix = kept->fix});
    return kFailed;
  }
  std::println("The pipeline {} is gone from {}the target. Replicated tables stay.", config.settings.pipeline,
               std::holds_alternative<pgsource::Options>(config.source) ? "the source and " : "");
  return kDone;
}

}  // namespace tc
