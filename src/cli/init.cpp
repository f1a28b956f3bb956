#include "cli/init.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <unistd.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <format>
#include <iostream>
#include <print>
#include <ranges>
#include <regex>

#include "cli/config.h"
#include "io/file.h"
#include "io/log.h"

namespace tc {
namespace {

constexpr std::size_t kLongestAnswer = 4 * kKiB;

Error wrong(const std::string& cause, std::string fix) { return {ErrorKind::usage, cause, std::move(fix)}; }

/// A value that reads back as it is.
std::string scalar(const std::string& text) {
  YAML::Emitter out;
  out << YAML::DoubleQuoted << absl::StrReplaceAll(text, {{"${", "$${"}});
  return out.c_str();
}

bool is_database(const std::string& place) {
  return std::regex_search(place, std::regex(R"(^(postgres(ql)?://|\s*\w+\s*=))"));
}

/// The `type` for a URL of SQL Server, Oracle or Db2. Empty for anything else.
std::string_view server_type(const std::string& place) {
  if (std::regex_search(place, std::regex("^(sqlserver|mssql)://", std::regex::icase))) return "sqlserver";
  if (absl::StartsWithIgnoreCase(place, "db2://")) return "db2";
  return absl::StartsWithIgnoreCase(place, "oracle://") ? "oracle" : "";
}

std::string without_server_password(const std::string& url) {
  // Greedy, as a password may have an @ of its own.
  return std::regex_replace(url, std::regex(R"(^(\w+://[^:/]*):.*@)"), "$1@");
}

/// The name of the source's database, as far as a pipeline may have it.
std::string usual_name(const std::string& source) {
  std::smatch match;
  // A password may have a / of its own.
  const std::string bare =
      is_database(source) ? pg::without_password(source) : without_server_password(source);
  const std::regex database(R"((?:://[^/?]*/|dbname=)([A-Za-z0-9_-]{1,40}))");
  return std::regex_search(bare, match, database) ? match.str(1) : "main";
}

std::string list_of(const std::vector<std::string>& texts) {
  return '[' + absl::StrJoin(texts, ", ", [](std::string* to, const auto& text) { *to += scalar(text); }) +
         ']';
}

/// The keys of a database. A password goes to `secrets`, as the name of the variable that is to have it.
std::string database_keys(const std::string& url, const std::string& variable,
                          std::vector<std::string>& secrets) {
  const std::string bare = pg::without_password(url);
  for (const char* secret : {"sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"}) {
    if (!bare.contains(secret)) continue;
    throw wrong(std::format("A URL has the secret {}, which would be written to the file.", secret),
                std::format("Leave it out, and then add {}=${{NAME}} to the URL in the file.", secret));
  }
  if (pg::has_password(bare))
    throw wrong("A URL has a password that would be written to the file.", "Leave it out.");
  if (bare != url) secrets.push_back(variable);
  return std::format(
      "  type: postgres\n  url: {}\n  {}password: ${{{}}}  # from the environment; ~/.pgpass works too\n",
      scalar(bare), bare == url ? "# " : "", variable);
}

std::string server_keys(const std::string& url, std::vector<std::string>& secrets) {
  const std::string bare = without_server_password(url);
  if (std::regex_search(bare, std::regex(R"([?&;]\s*(password|pwd)\s*=)", std::regex::icase)))
    throw wrong("The source's URL has a password among its options.", "Leave it out.");
  if (bare != url) secrets.emplace_back("SOURCE_PASSWORD");
  std::string keys =
      std::format("  type: {}\n  url: {}\n  {}password: ${{SOURCE_PASSWORD}}  # from the environment\n",
                  server_type(url), scalar(bare), bare == url ? "# " : "");
  if (server_type(url) == "db2")
    return keys + "  # client_library: /opt/ibm/db2/V11.5/lib64/libdb2.so.1  # unless the loader finds it\n";
  if (server_type(url) != "oracle") return keys;
  return keys + R"(  # client_library: /opt/oracle/instantclient/libclntsh.so  # unless the loader finds it
  # path_map:  # where the server's redo logs are on this machine, unless at the same paths
  #   /u01/app/oracle: /mnt/oracle
)";
}

/// The glob for a folder, a file or a glob, whatever the working folder.
std::string backups_glob(const std::string& place) {
  if (place.starts_with('~')) throw wrong("The source's path starts with ~.", "Write its whole path.");
  std::error_code ignored;
  const bool exists = std::filesystem::exists(place, ignored);
  const bool is_path =
      place.starts_with('/') || place.starts_with('.') ||
      (!place.contains(':') && !place.contains('@') && place.find_first_of("/*") != std::string::npos);
  if (!exists && !is_path) {
    throw wrong("The source is not a URL of PostgreSQL, SQL Server, Oracle or Db2, nor a path.",
                "Write postgresql://user@host/database, sqlserver://user@host:1433/database, "
                "oracle://user@host:1521/service or db2://user@host:50000/database, or start a path of SQL "
                "Server backups with / or ./.");
  }
  const auto literal = [](const std::string& path) {
    return std::filesystem::path(std::regex_replace(path, std::regex(R"([*?[{}\\])"), "\\$&"));
  };
  std::filesystem::path glob =
      literal(std::filesystem::current_path()) / (exists ? literal(place) : std::filesystem::path(place));
  if (place.ends_with('/') || std::filesystem::is_directory(place, ignored)) glob /= "*";
  return glob.lexically_normal();
}

std::string source_keys(const std::vector<std::string>& places, std::vector<std::string>& secrets) {
  const std::string& first = places.front();
  if (std::regex_search(
          first, std::regex(R"(^jdbc:sqlserver:|(^|;)\s*(server|data source)\s*=)", std::regex::icase)))
    throw wrong("The source is a connection string, and not a URL.",
                "Write sqlserver://user@host:1433/database.");
  if (!is_database(first) && server_type(first).empty()) {
    return std::format(
        "  type: sqlserver\n  files: {}  # full and log backups; new ones that match are picked up\n",
        list_of(places | std::views::transform(backups_glob) | std::ranges::to<std::vector>()));
  }
  if (places.size() > 1) throw wrong("The source is a URL, with more after it.", "Give one, in quotes.");
  return is_database(first) ? database_keys(first, "SOURCE_PASSWORD", secrets) : server_keys(first, secrets);
}

std::string azure_keys(const std::string& url) {
  std::smatch parts;
  if (!std::regex_match(url, parts, std::regex(R"(abfss?://([^@/]+)@([^./]+)\.dfs\.([^/?]+)/*([^?]*?)/*)"))) {
    throw wrong("The target is not a PostgreSQL URL, a folder or an abfss:// URL.",
                "For Azure, write abfss://container@account.dfs.core.windows.net/path.");
  }
  std::string keys =
      std::format("  type: adls\n  account: {}\n  container: {}\n", scalar(parts[2]), scalar(parts[1]));
  if (parts[3] != "core.windows.net")
    keys += std::format("  endpoint: {}\n",
                        scalar(std::format("https://{}.blob.{}", parts.str(2), parts.str(3))));
  return keys + std::format(R"(  path: {}
  auth: managed_identity  # or account_key, or service_principal with these:
  # client_id: ${{AZURE_CLIENT_ID}}
  # client_secret: ${{AZURE_CLIENT_SECRET}}
  # tenant_id: ${{AZURE_TENANT_ID}}
)",
                            scalar(parts.str(4) + (parts.length(4) > 0 ? "/" : "") + "{schema}/{table}"));
}

std::string target_keys(const InitOptions& options, std::vector<std::string>& secrets) {
  const std::string& place = options.target;
  if (is_database(place))
    return database_keys(place, "TARGET_PASSWORD", secrets) +
           "  # table: \"{schema}.{table}\"  # where each table goes\n";
  if (place.starts_with('~')) throw wrong("The target's folder starts with ~.", "Write its whole path.");
  if (!place.contains("://") && !place.starts_with('/') && !place.starts_with('.') && place.contains(':')) {
    throw wrong("The target looks like a URL, but lacks its start.",
                "Write postgresql://user@host/database, or start a folder with / or ./.");
  }
  const std::string format = absl::AsciiStrToLower(options.format);
  const std::string mode = !options.mode.empty() ? options.mode : format == "parquet" ? "append" : "merge";
  return (place.contains("://")
              ? azure_keys(place)
              : std::format(
                    "  type: local\n  root: {}\n  # path: \"{{schema}}/{{table}}\"  # each table's folder\n",
                    scalar(std::filesystem::absolute(place).lexically_normal()))) +
         std::format(R"(  format: {}  # delta, iceberg or parquet
  mode: {}  # merge mirrors the rows, and append logs each change
  # commit_interval: 60s  # how often a table that has changed gets a commit
)",
                     scalar(format), scalar(absl::AsciiStrToLower(mode)));
}

std::string config_text(const InitOptions& options, std::vector<std::string>& secrets) {
  const std::string source = source_keys(options.source, secrets);
  const bool is_postgres = is_database(options.source.front());
  const std::string_view schema = is_postgres                                       ? "public"
                                  : server_type(options.source.front()) == "oracle" ? "scott"
                                  : server_type(options.source.front()) == "db2"    ? "db2inst1"
                                                                                    : "dbo";
  const std::string tables =
      options.tables.empty()
          ? std::format(R"(# tables: ["{}.*"]  # by default all, present and future)", schema)
          : "tables: " + list_of(options.tables);
  return std::format(R"(# `twincommit check` tests this, and `twincommit schema` describes every key.

# Names {0}the checkpoint.
pipeline: {1}

source:
{2}  {3}
  # exclude: ["{4}.tmp_*"]
  # columns:
  #   {4}.customers.ssn: omit  # or hash, or another type

target:
{5}
# spill_dir: /var/tmp  # for large transactions; it holds nothing that a restart needs
# metrics_addr: 127.0.0.1:9464  # the status page, and metrics for Prometheus
)",
                     is_postgres ? "the replication slot, the publication and " : "",
                     scalar(options.pipeline), source, tables, schema, target_keys(options, secrets));
}

/// Throws for what is wrong with the options that are given so far.
void judge(InitOptions options) {
  if (options.source.empty()) options.source = {"postgresql://"};
  if (options.target.empty()) options.target = "/";
  if (options.pipeline.empty()) options.pipeline = "main";
  const auto is_long = [](const std::string& place) { return place.size() > kLongestAnswer; };
  if (std::ranges::any_of(options.source, is_long) || is_long(options.target))
    throw wrong("A URL or folder has more than 4096 bytes.", "Give a shorter one.");
  if (is_database(options.target) && !(options.format.empty() && options.mode.empty()))
    throw wrong("--format and --mode are for a lake, and the target is a database.", "Leave them out.");
  if (options.format.empty()) options.format = "delta";
  std::vector<std::string> secrets;
  std::ignore = parse_config(
      absl::StrReplaceAll(config_text(options, secrets), {{"password: ${", "password: $${"}}), "");
}

/// Until an answer for that field holds.
template <class Field>
void ask(InitOptions& options, Field InitOptions::* field, std::string_view question,
         const std::string& usual = "") {
  for (std::string line; true;) {
    std::cout << question << (usual.empty() ? ": " : std::format(" [{}]: ", usual)) << std::flush;
    if (!std::getline(std::cin, line))
      throw wrong("The answers ended early.", "Run `twincommit init` again.");
    absl::StripAsciiWhitespace(&line);
    if (line.empty() && usual.empty()) continue;
    options.*field = Field{line.empty() ? usual : line};
    try {
      return judge(options);
    } catch (const Error& error) {
      log::error(error.what(), {.fix = error.fix()});
    }
  }
}

void complete(InitOptions& options) {
  std::erase(options.source, "");
  const bool asks = options.source.empty() || options.target.empty();
  if (asks && ::isatty(STDIN_FILENO) == 0) {
    throw wrong(std::format("No {} was given.", options.source.empty() ? "source" : "target"),
                "Give --source and --target, or run this on a terminal to be asked.");
  }
  // No answer could mend an option.
  judge(options);
  if (options.source.empty())
    ask(options, &InitOptions::source,
        "Source: a postgresql://, sqlserver://, oracle:// or db2:// URL, or a folder of SQL Server backups");
  if (options.target.empty())
    ask(options, &InitOptions::target,
        "Target: a postgresql:// URL, a folder, or abfss://container@account.dfs.core.windows.net/path");
  if (!is_database(options.target) && options.format.empty()) {
    options.format = "delta";
    if (asks) ask(options, &InitOptions::format, "Format: delta, iceberg or parquet", "delta");
  }
  if (options.pipeline.empty()) {
    const std::string usual = options.pipeline = usual_name(options.source.front());
    if (asks) ask(options, &InitOptions::pipeline, "Name of the pipeline", usual);
  }
}

}  // namespace

void write_config(const std::filesystem::path& file, InitOptions options) {
  if (std::error_code ignored; !options.force && std::filesystem::exists(file, ignored))
    throw wrong(std::format("{} exists already.", file.string()),
                "Name another file with -c, or give --force.");
  complete(options);
  std::vector<std::string> secrets;
  const std::string text = config_text(options, secrets);
  File(file, O_WRONLY | O_CREAT | O_TRUNC, 0666, "Name a file that this user can write, with -c.")
      .append(text);

  std::println("Wrote {}, with {} as the target.", file.string(),
               is_database(options.target)      ? "a database"
               : options.target.contains("://") ? "Azure"
                                                : "a local folder");
  for (const std::string& variable : secrets)
    std::println("It holds no password: set the environment variable {} to that.", variable);
  const std::string flag = file == "twincommit.yaml" ? "" : " -c " + file.string();
  std::println("Next: `twincommit check{0}`, then `twincommit run{0}`.", flag);
}

}  // namespace tc
