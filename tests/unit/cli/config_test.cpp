#include "cli/config.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "cli/units.h"

namespace tc {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kLeast = R"(pipeline: shop
target:
  type: postgres
  url: postgresql://cdc@replica/shop
source:
  type: postgres
  url: postgresql://cdc@db/shop
)";

Config parse_with(std::string_view more) { return parse_config(std::string(kLeast).append(more), "t.yaml"); }

pg::Endpoint endpoint(const Config& config) { return std::get<pgsource::Options>(config.source).endpoint; }

std::string refusal(const std::string& text) {
  try {
    std::ignore = parse_config(text, "t.yaml");
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::usage);
    return std::string(error.what()) + ' ' + error.fix();
  }
  return "accepted";
}
std::string refusal_with(std::string_view more) { return refusal(std::string(kLeast).append(more)); }

TEST(Config, ListensOnLoopbackByDefault) { EXPECT_EQ(parse_with("").metrics.host, "127.0.0.1"); }

TEST(Config, TakesAByteOrderMarkAndWindowsLines) {
  const std::string text =
      std::string(kLeast) + "batch:\n  flush_interval: 2 s\n  max_txn_memory_bytes: 128MB\n";
  const Config config = parse_config("\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n"}}), "t.yaml");
  EXPECT_EQ(config.settings.pipeline, "shop");
  EXPECT_EQ(endpoint(config).url, "postgresql://cdc@db/shop");
  EXPECT_EQ(config.settings.batch.flush_interval, 2s);
  EXPECT_EQ(config.settings.batch.max_txn_memory_bytes, 128'000'000U);
}

TEST(Config, FillsVariablesInAfterParsingAndOnlyOnce) {
  ::setenv("TC_TEST_PASSWORD", "a: #b\n${HOME}", 1);
  EXPECT_EQ(endpoint(parse_with("  password: ${TC_TEST_PASSWORD}$${x}$")).password, "a: #b\n${HOME}${x}$");
  EXPECT_THAT(refusal_with("  password: ${TC_TEST_UNSET}"),
              AllOf(HasSubstr("line 8"), HasSubstr("TC_TEST_UNSET")));
}

TEST(Config, KeepsAPasswordThatLooksLikeANumber) {
  EXPECT_EQ(endpoint(parse_with("  password: 007")).password, "007");
}

TEST(Config, NamesTheLineAndTheNearestKey) {
  EXPECT_THAT(refusal_with("  tabels: [a.b]"), AllOf(HasSubstr("line 8"), HasSubstr("mean tables?")));
  EXPECT_THAT(refusal_with("  url: x"), HasSubstr("twice"));
}

TEST(Config, RefusesWhatItWouldOtherwiseIgnore) {
  EXPECT_THAT(refusal_with("  columns: {a.b: omit}"), HasSubstr("schema.table.column"));
  EXPECT_THAT(refusal_with("  columns: {a.b.c: hash}"), HasSubstr("hash_key"));
  EXPECT_THAT(refusal_with("  exclude: [secrets]"), HasSubstr("without a schema"));
  EXPECT_THAT(refusal_with("  exclude: a.b, a.c"), HasSubstr("several tables"));
  EXPECT_THAT(refusal_with("  tables: []"), HasSubstr("empty"));
  EXPECT_THAT(refusal_with("---\npipeline: other"), HasSubstr("one YAML document"));
  EXPECT_THAT(refusal_with("batch: {flush_interval: 200}"), HasSubstr("unit"));
}

TEST(Config, NeverQuotesASecret) {
  for (const char* url :
       {"postgresql://u:hun@ter2@db/x", "postgresql://u:hunter2/@db/x", "postgresql://u:hunter2%@db/x",
        "hunter2", "[hunter2]", "*hunter2", "!hunter2 x", "\"hunter2\\q\""}) {
    EXPECT_THAT(refusal(absl::StrReplaceAll(kLeast, {{"postgresql://cdc@db/shop", url}})),
                AllOf(HasSubstr("line 7"), Not(HasSubstr("ter2"))))
        << url;
  }
}

TEST(Config, TakesAServerOrFilesForSqlServer) {
  const std::string start = "pipeline: shop\nspill_dir: /spill\nsource:\n  type: sqlserver\n";
  const Config config = parse_config(start + "  files: a/*\n  tables: dbo.*", "t.yaml", Sides::source);
  const auto& source = std::get<mssql::Options>(config.source);
  EXPECT_THAT(source.files, testing::ElementsAre("a/*"));
  EXPECT_EQ(source.spill_dir, "/spill");
  EXPECT_EQ(config.settings.tables.include, source.tables.include);
  EXPECT_THAT(refusal(start + "  files: a/*"), HasSubstr("target.type is required"));
  EXPECT_THAT(refusal(start + "  files: ~/a/*"), HasSubstr("${HOME}"));
  EXPECT_THAT(refusal(start + "  url: sqlserver://u:hun@ter2@db/x"),
              AllOf(HasSubstr("line 5"), Not(HasSubstr("ter2"))));
}

TEST(Config, TakesFoldersAndBracketsForSqlServer) {
  const Config config = parse_config(R"(pipeline: shop
source:
  type: sqlserver
  files: [., later/]
  exclude: ["[dbo].[Order Details]", "[a.b].*", "dbo.[x]]y]", "dbo.t[1]"]
  columns: {"dbo.[t].[ssn]": omit}
)",
                                     "t.yaml", Sides::source);
  EXPECT_THAT(std::get<mssql::Options>(config.source).files, testing::ElementsAre("./*", "later/*"));
  EXPECT_THAT(config.settings.tables.exclude,
              testing::ElementsAre("dbo.Order Details", "a.b.*", "dbo.x]y", "dbo.t[1]"));
  EXPECT_EQ(config.columns.rules.front().pattern, "dbo.t.ssn");
}

constexpr std::string_view kOracleStart = "pipeline: shop\nspill_dir: /spill\nsource:\n  type: oracle\n";

Config parse_oracle(std::string_view keys) {
  return parse_config(std::string(kOracleStart).append(keys), "t.yaml", Sides::source);
}

TEST(Config, TakesAServerOrFilesForOracle) {
  const auto live = std::get<oracle::Options>(parse_oracle(R"(  url: oracle://cdc@db/shop
  password: secret
  client_library: /opt/libclntsh.so
  path_map: {/u01: /mnt/u01, +DATA: /mnt/asm, 'D:\oradata': /mnt/d}
batch: {max_txn_memory_bytes: 1MiB}
)")
                                                  .source);
  EXPECT_EQ(live.password, "secret");
  EXPECT_EQ(live.client_library, "/opt/libclntsh.so");
  EXPECT_EQ(live.path_map, (std::map<std::string, std::string>{
                               {"/u01", "/mnt/u01"}, {"+DATA", "/mnt/asm"}, {"D:\\oradata", "/mnt/d"}}));
  EXPECT_EQ(live.spill_dir, "/spill");
  EXPECT_EQ(live.max_txn_memory_bytes, kMiB);

  const auto files = std::get<oracle::Options>(parse_oracle("  files: logs/\n  dictionary: d.json").source);
  EXPECT_THAT(files.files, testing::ElementsAre("logs/*"));
  EXPECT_EQ(files.dictionary, "d.json");
}

TEST(Config, RefusesOracleKeysThatDoNotGoTogether) {
  for (const auto& [keys, cause] :
       {std::pair("  files: a", "source.dictionary is required"),
        {"  dictionary: d", "source.url or source.files is required"},
        {"  files: a\n  dictionary: d\n  path_map: {/a: /b}", "source.path_map does not go with"},
        {"  url: oracle://u@db/x\n  dictionary: d", "source.dictionary does not go with"},
        {"  url: oracle://u@db/x\n  path_map: {/a: ~/b}", "${HOME}"},
        {"  url: oracle://u@db/x\n  path_map: {/a: /b, /a: /c}", "twice"},
        {"  url: scott/hunter2@db:1521/x", "oracle://user@host"},
        {"  url: oracle://u@db/x\n  exclude: scott.größe", "double quotes"},
        {"  url: oracle://u@db/x\n  exclude: scott.\"emp", "not closed"},
        {"  url: oracle://u@db/x\n  columns: {a.b.c: omit, A.B.C: text}", "twice"}}) {
    EXPECT_THAT(refusal(std::string(kOracleStart) + keys),
                AllOf(HasSubstr(cause), Not(HasSubstr("hunter2"))));
  }
}

TEST(Config, TakesAServerForDb2) {
  const std::string start = "pipeline: shop\nspill_dir: /spill\nsource:\n  type: db2\n";
  const Config config = parse_config(start + R"(  url: db2://cdc@db:50000/shop
  password: secret
  client_library: /opt/libdb2.so.1
  tables: [sales.o*, 'sales."Lines"']
  columns: {sales.*.card: omit}
)",
                                     "t.yaml", Sides::source);
  const auto& source = std::get<db2::Options>(config.source);
  EXPECT_EQ(source.password, "secret");
  EXPECT_EQ(source.client_library, "/opt/libdb2.so.1");
  EXPECT_EQ(source.spill_dir, "/spill");
  EXPECT_THAT(source.tables.include, testing::ElementsAre("SALES.O*", "SALES.Lines"));
  EXPECT_TRUE(config.columns.rules.at(0).names({"SALES", "ORDERS"}, "Card"));

  EXPECT_THAT(refusal(start), HasSubstr("source.url is required"));
  EXPECT_THAT(refusal(start + "  files: a"), HasSubstr("is for SQL Server and Oracle"));
  EXPECT_THAT(refusal(start + "  url: DATABASE=shop;PWD=hunter2"),
              AllOf(HasSubstr("db2://user@host"), Not(HasSubstr("hunter2"))));
}

TEST(Config, ReadsOracleNamesAsSqlDoes) {
  const Config config = parse_oracle(R"(  url: oracle://cdc@db/shop
  tables: [scott.e*, 'app."Größe"']
  exclude: [scott.bonus, 'scott."dept"']
  columns: {scott.*.sal: omit}
)");
  const TableFilter& filter = config.settings.tables;
  EXPECT_THAT(filter.include, testing::ElementsAre("SCOTT.E*", "APP.Größe"));
  for (const char* table : {"BONUS", "bonus", "dept"})
    EXPECT_TRUE(filter.excludes({"SCOTT", table})) << table;
  EXPECT_FALSE(filter.excludes({"SCOTT", "DEPT"}));
  const ColumnRule& rule = config.columns.rules.at(0);
  EXPECT_TRUE(rule.names({"SCOTT", "EMP"}, "SAL"));
  EXPECT_TRUE(rule.names({"SCOTT", "emp"}, "Sal"));
  EXPECT_FALSE(rule.names({"SCOTT", "EMP"}, "SALT"));
}

TEST(Config, RefusesDeepNesting) {
  EXPECT_THAT(refusal(std::string(100'000, '[')), HasSubstr("not valid YAML"));
}

TEST(Units, TakeWhatPeopleType) {
  EXPECT_EQ(parse_duration("7 days"), 168h);
  EXPECT_EQ(parse_duration("1.5S"), 1500ms);
  EXPECT_EQ(parse_size("64MiB"), 64 * kMiB);
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_count("50_000"), 50'000U);
}

TEST(Units, RefuseWhatIsAmbiguous) {
  for (const char* text : {"", "-1", "50.000", "50,000", "1e99", "99999999999999999999"}) {
    EXPECT_EQ(parse_count(text), std::nullopt) << text;
  }
  EXPECT_EQ(parse_duration("1,5s"), std::nullopt);
}

}  // namespace
}  // namespace tc
