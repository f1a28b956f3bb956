#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <csignal>
#include <format>
#include <print>

#include "cli/commands.h"
#include "cli/init.h"
#include "cli/spelling.h"
#include "generated/config_schema.h"
#include "generated/version.h"
#include "io/certificates.h"
#include "io/log.h"

namespace {

struct Arguments {
  std::string config = "twincommit.yaml";
  bool fix = false;
  bool once = false;
  bool json = false;
  bool all = false;
  bool yes = false;
  bool force = false;
  bool repair = false;
  std::vector<std::string> tables;
  tc::InitOptions init;
};

CLI::App* with_examples(CLI::App& command, std::initializer_list<const char*> examples) {
  std::string text = "EXAMPLES:";
  for (const char* example : examples) text += std::format("\n  twincommit {}", example);
  return command.footer(text);
}

void declare(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", std::format("twincommit {}", kVersion));
  app.require_subcommand(0, 1);
  const auto takes_config = [&](CLI::App* command) {
    command->add_option("-c,--config", arguments.config, "The configuration file")
        ->type_name("FILE")
        ->capture_default_str();
    return command;
  };
  const auto command = [&](const char* name, const char* summary,
                           std::initializer_list<const char*> examples) {
    return with_examples(*takes_config(app.add_subcommand(name, summary)), examples);
  };
  takes_config(&app);
  app.get_formatter()->enable_footer_formatting(false);
  with_examples(app, {"init --source postgresql://cdc@db.internal/shop --target /data/lake", "check --fix",
                      "run", "verify public.orders"});

  CLI::App* init = command(
      "init", "Write a commented configuration; on a terminal, ask for what is not given",
      {"init",
       "init --source postgresql://cdc@db.internal/shop --target postgresql://cdc@replica.internal/shop",
       "init --source postgresql:///shop --target /data/lake --format iceberg --tables 'sales.*'",
       "init --source sqlserver://cdc@db.internal:1433/shop --target /data/lake",
       "init --source oracle://cdc@db.internal:1521/shop --target /data/lake",
       "init --source db2://cdc@db.internal:50000/shop --target /data/lake",
       "init --source '/backups/shop/*' --target postgresql://cdc@replica.internal/shop"});
  init->add_option("--source", arguments.init.source,
                   "A postgresql://, sqlserver://, oracle:// or db2:// URL, or a folder or globs of SQL "
                   "Server backups")
      ->type_name("PLACE");
  init->add_option("--target", arguments.init.target,
                   "A PostgreSQL URL, a folder, or abfss://container@account.dfs.core.windows.net/path")
      ->type_name("PLACE");
  init->add_option("--pipeline", arguments.init.pipeline, "Its name; by default the source database's")
      ->type_name("NAME");
  init->add_option("--format", arguments.init.format, "For a lake: delta (the default), iceberg or parquet")
      ->type_name("FORMAT");
  init->add_option("--mode", arguments.init.mode, "For a lake: merge (the default) or append")
      ->type_name("MODE");
  init->add_option("--tables", arguments.init.tables, "As schema.table, with * for any name; by default all")
      ->type_name("PATTERN")
      ->delimiter(',');
  init->add_flag("--force", arguments.init.force, "Replace the file if it exists");

  command("check", "Test connections, settings, rights, keys and types, and change nothing",
          {"check", "check --fix"})
      ->add_flag("--fix", arguments.fix, "Run the statements that are needed");
  CLI::App* run =
      command("run", "Copy what is not yet copied, then follow the log", {"run", "run --once -c shop.yaml"});
  run->add_flag("--once", arguments.once, "Exit once all that is committed now has been applied");
  run->add_flag("--json", arguments.json, "Write JSON lines also on a terminal");
  command("status", "Show the position, the lag and each table's state", {"status", "status --json"})
      ->add_flag("--json", arguments.json, "Print JSON");

  CLI::App* verify = command("verify", "Compare every row of source and target, also while both are written",
                             {"verify", "verify 'sales.*' --repair"});
  verify->add_option("tables", arguments.tables, "As schema.table; all if none is named")->type_name("TABLE");
  verify->add_flag("--json", arguments.json, "Print JSON");
  verify->add_flag("--repair", arguments.repair, "Copy the tables that differ again");
  CLI::App* resync =
      command("resync", "Copy tables again, and wait for that", {"resync public.orders", "resync --all"});
  CLI::Option* tables = resync->add_option("tables", arguments.tables, "As schema.table")->type_name("TABLE");
  resync->add_flag("--all", arguments.all, "Every table; this also mends a gap")->excludes(tables);

  command("changes", "Print the committed changes that the source's log still holds; this consumes nothing",
          {"changes", "changes -c backups.yaml > changes.jsonl"});
  command("dictionary", "Print an Oracle server's dictionary, for reading its logs as files",
          {"dictionary -c server.yaml > dictionary.json"});
  command("maintain", "Compact lake tables and expire their old snapshots now, and wait for that",
          {"maintain"});
  CLI::App* drop = command(
      "drop", "Remove the pipeline's state, and any slot and publication of its own; replicated tables stay",
      {"drop --yes"});
  drop->add_flag("--yes", arguments.yes, "Confirm it");
  drop->add_flag("--force", arguments.force, "Also if the source or its slot is no longer this pipeline's");
  command("mcp", "Serve read-only Model Context Protocol tools on stdio",
          {"mcp -c /etc/twincommit/shop.yaml"});
  command("schema", "Print the JSON Schema of the configuration, for editors",
          {"schema > twincommit.schema.json"});
}

int dispatch(const CLI::App& app, const Arguments& arguments) {
  using tc::Error;
  using tc::ErrorKind;
  if (app.get_subcommands().empty())
    throw Error(ErrorKind::usage, "No command was given.", "See `twincommit --help`.");
  const std::string command = app.get_subcommands().front()->get_name();
  if (command == "resync" && arguments.tables.empty() && !arguments.all) {
    throw Error(ErrorKind::usage, "No table was named.", "Name tables as schema.table, or give --all.");
  }
  if (command == "drop" && !arguments.yes) {
    throw Error(ErrorKind::usage, "After `drop`, the pipeline can only start anew, into empty tables.",
                "Confirm with --yes.");
  }

  if (command == "init") tc::write_config(arguments.config, arguments.init);
  if (command == "schema") std::print("{}", kConfigSchema);
  if (command == "init" || command == "schema") return tc::kDone;

  if (command == "changes") return tc::changes_command(tc::load_config(arguments.config, tc::Sides::source));
  if (command == "dictionary")
    return tc::dictionary_command(tc::load_config(arguments.config, tc::Sides::source));

  const tc::Config config = tc::load_config(arguments.config, tc::Sides::both);
  const bool shows_progress = ::isatty(STDERR_FILENO) != 0 && !arguments.json;
  if (command == "check") return tc::check_command(config, arguments.fix);
  if (command == "status") return tc::status_command(config, arguments.json);
  if (command == "verify")
    return tc::verify_command(config, arguments.tables, arguments.json, arguments.repair);
  if (command == "resync") return tc::resync_command(config, arguments.tables, shows_progress);
  if (command == "mcp") return tc::mcp_command(config);
  if (command == "maintain") return tc::maintain_command(config);
  if (command == "drop") return tc::drop_command(config, arguments.force);
  if (!shows_progress) tc::log::set_format(tc::log::Format::json);
  return tc::run_command(config, arguments.once, shows_progress);
}

/// For a first word that is close to a command.
std::string suggestion(const CLI::App& app) {
  if (!app.get_subcommands().empty() || app.remaining().empty()) return {};
  const std::string word = app.remaining().front();
  const auto distance = [&](const CLI::App* command) { return tc::edit_distance(word, command->get_name()); };
  const CLI::App* nearest = std::ranges::min(app.get_subcommands({}), {}, distance);
  return distance(nearest) > 2 ? "" : std::format("Did you mean `twincommit {}`? ", nearest->get_name());
}

int run(int argc, char** argv) {
  CLI::App app("Keeps an exact copy of database tables by following the database's log.", "twincommit");
  Arguments arguments;
  declare(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError&) {
    // One may be a URL with its password.
    std::string words;
    for (const std::string& word : app.remaining(/*recurse=*/true))
      words += ' ' + (word.find_first_of(":=") == std::string::npos
                          ? word
                          : word.substr(0, word.find_first_of(":=")) + "...");
    throw tc::Error(tc::ErrorKind::usage, "This was not expected:" + words,
                    suggestion(app) + "See `twincommit --help`.");
  } catch (const CLI::ParseError& error) {
    throw tc::Error(tc::ErrorKind::usage, error.what(), "See `twincommit --help`.");
  }
  const int status = dispatch(app, arguments);
  // A reader such as `head` has all that it wants.
  if (status == tc::kDone && std::fflush(stdout) != 0 && errno != EPIPE) {
    throw tc::Error(tc::ErrorKind::needs_operator, "The output could not be written.", "Make room for it.");
  }
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  // Buffers of a few MiB come and go with each batch. Kept, they need not be faulted in again.
  ::mallopt(M_MMAP_THRESHOLD, 20 * tc::kMiB);
  ::mallopt(M_TRIM_THRESHOLD, 32 * tc::kMiB);
  ::mallopt(M_ARENA_MAX, 2);
  // A lake has a spill file open for each table with very many changes.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  try {
    tc::use_system_certificates();
    return run(argc, argv);
  } catch (const tc::Error& error) {
    tc::log::error(error.what(), {.fix = error.fix()});
    return error.kind() == tc::ErrorKind::usage ? tc::kWrongUsage : tc::kFailed;
  } catch (const tc::Stopped&) {
    tc::log::error("Stopped before the work was done.", {.fix = "Run the command again. Nothing is lost."});
  } catch (const std::exception& error) {
    tc::log::error(std::format("An unexpected failure: {}", error.what()), {.fix = "Report this as a bug."});
  }
  return tc::kFailed;
}
