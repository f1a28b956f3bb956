#include "cli/init.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <unistd.h>
#include <yaml-cpp/yaml.h>

#include <format>
#include <iostream>
#include <print>
#include <regex>

#include "cli/config.h"
#include "io/file.h"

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

std::string ask(std::string_view question, const std::string& usual = "") {
  for (std::string line; true;) {
    std::cout << question << (usual.empty() ? ": " : std::format(" [{}]: ", usual)) << std::flush;
    if (!std::getline(std::cin, line))
      throw wrong("The answers ended early.", "Run `twincommit init` again.");
    absl::StripAsciiWhitespace(&line);
    if (!line.empty() || !usual.empty()) return line.empty() ? usual : line;
  }
}

bool is_database(const std::string& place) {
  return std::regex_search(place, std::regex(R"(^(postgres(ql)?://|\s*\w+\s*=))"));
}

/// The name of the source's database, as far as a pipeline may have it.
std::string usual_name(const std::string& source) {
  std::smatch match;
  const std::regex database(R"((?:://[^/?]*/|dbname=)([A-Za-z0-9_-]{1,40}))");
  return std::regex_search(source, match, database) ? match.str(1) : "main";
}

void complete(InitOptions& options) {
  const bool asks = options.source.empty() || options.target.empty();
  if (asks && ::isatty(STDIN_FILENO) == 0) {
    throw wrong(std::format("No {} was given.", options.source.empty() ? "source" : "target"),
                "Give --source and --target, or run this on a terminal to be asked.");
  }
  if (options.source.empty()) options.source = ask("Source, as postgresql://user@host/database");
  if (options.target.empty())
    options.target =
        ask("Target: a postgresql:// URL, a folder, or abfss://container@account.dfs.core.windows.net/path");
  if (std::max(options.source.size(), options.target.size()) > kLongestAnswer)
    throw wrong("A URL or folder has more than 4096 bytes.", "Give a shorter one.");
  if (is_database(options.target)) {
    if (!options.format.empty() || !options.mode.empty())
      throw wrong("--format and --mode are for a lake, and the target is a database.", "Leave them out.");
  } else if (options.format.empty()) {
    options.format = asks ? ask("Format: delta, iceberg or parquet", "delta") : "delta";
  }
  if (options.pipeline.empty()) {
    options.pipeline =
        asks ? ask("Name of the pipeline", usual_name(options.source)) : usual_name(options.source);
  }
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
  if (bare != url) secrets.push_back(variable);
  return std::format(
      "  type: postgres\n  url: {}\n  {}password: ${{{}}}  # from the environment; ~/.pgpass works too\n",
      scalar(bare), bare == url ? "# " : "", variable);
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
  const std::string source = database_keys(options.source, "SOURCE_PASSWORD", secrets);
  const auto quoted = [](std::string* to, const std::string& pattern) { *to += scalar(pattern); };
  const std::string tables = options.tables.empty()
                                 ? R"(# tables: ["public.*"]  # by default all, present and future)"
                                 : std::format("tables: [{}]", absl::StrJoin(options.tables, ", ", quoted));
  return std::format(R"(# `twincommit check` tests this, and `twincommit schema` describes every key.

# Names the replication slot, the publication and the checkpoint.
pipeline: {}

source:
{}  {}
  # exclude: ["public.tmp_*"]
  # columns:
  #   public.customers.ssn: omit  # or hash, or another type

target:
{}
# spill_dir: /var/tmp  # for large transactions; it holds nothing that a restart needs
# metrics_addr: 127.0.0.1:9464  # the status page, and metrics for Prometheus
)",
                     scalar(options.pipeline), source, tables, target_keys(options, secrets));
}

}  // namespace

void write_config(const std::filesystem::path& file, InitOptions options) {
  if (std::error_code ignored; !options.force && std::filesystem::exists(file, ignored))
    throw wrong(std::format("{} exists already.", file.string()),
                "Name another file with -c, or give --force.");
  complete(options);
  std::vector<std::string> secrets;
  const std::string text = config_text(options, secrets);
  std::ignore =
      parse_config(absl::StrReplaceAll(text, {{"password: ${", "password: $${"}}), "The new configuration");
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
