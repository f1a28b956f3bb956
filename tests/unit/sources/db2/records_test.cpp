// Bytes that real servers wrote, with their values, and what becomes of damaged ones.

#include <absl/strings/escaping.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "model/value_text.h"
#include "sources/db2/decode/row.h"
#include "sources/db2/decode/work.h"

namespace tc::db2 {
namespace {

using Json = nlohmann::json;
using Texts = std::vector<std::string>;

std::string bytes_from(std::string hex) {
  std::erase_if(hex, [](char letter) { return letter <= ' '; });
  std::string bytes;
  EXPECT_TRUE(absl::HexStringToBytes(hex, &bytes));
  return bytes;
}

void put_low_first(std::string& to, std::uint64_t number, std::size_t size) {
  to += bytes_of(number).substr(0, size);
}

/// What db2ReadLog puts before a record.
std::string prefix_for(Lri lri) {
  std::string prefix;
  for (const std::uint64_t part : {std::uint64_t{1}, lri.lfs, lri.lsn}) put_low_first(prefix, part, 8);
  prefix.resize(Record::kPrefixBytes);
  return prefix;
}

std::string row_with(std::string_view data, std::size_t extent, std::uint8_t inner_type = 1) {
  std::string row;
  for (const std::size_t field : {0UZ, 8 + data.size(), std::size_t{inner_type}, extent})
    put_low_first(row, field, 2);
  return row.append(data);
}

Texts texts_of(const Table& table, std::string_view row) {
  std::vector<StoredValue> values;
  if (form_of(row) == RowForm::plain) split_stored_row(table, row, values);
  Texts texts(values.size());
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (values[at].form != StoredValue::Form::present) continue;
    std::string value;
    table.columns[at].decoder.append(values[at].bytes, value);
    const Kind kind = table.schema->columns[at].kind;
    if (kind != Kind::decimal || !value.starts_with(Cell::kUndecodable)) append_text(kind, value, texts[at]);
  }
  return texts;
}

/// The rows of a whole buffer, old before new.
std::vector<Texts> rows_of(const Table& table, std::string_view buffer) {
  std::vector<Texts> rows;
  while (!buffer.empty()) {
    const Record record = Record::take(buffer, table.order);
    if (record.kind > Record::Kind::information) continue;
    const Work work(record, table.order);
    if (work.kind == Work::Kind::lob_data) std::ignore = bundled_value(work.data(), 0, 1, table.order);
    if (work.kind > Work::Kind::undo_update) continue;
    work.for_each_row([&](Rid, std::string_view old_row, std::string_view new_row) {
      for (const std::string_view row : {old_row, new_row}) {
        if (!row.empty()) rows.push_back(texts_of(table, row));
      }
    });
  }
  return rows;
}

class Db2Records : public testing::Test {
 protected:
  void SetUp() override {
    const char* corpus = std::getenv("TWINCOMMIT_CORPUS");
    if (corpus == nullptr) GTEST_SKIP() << "TWINCOMMIT_CORPUS is not set";
    folder_ = std::filesystem::path(corpus) / "db2";
  }

  [[nodiscard]] Json json(const char* name) const { return Json::parse(std::ifstream(folder_ / name)); }

  [[nodiscard]] std::string bytes(const char* name) const {
    std::string hex;
    std::getline(std::ifstream(folder_ / name), hex, '\0');
    return bytes_from(hex);
  }

  static Table table_of(const Json& file) {
    Definition definition{.is_captured = true};
    for (const Json& column : file["columns"]) {
      const auto type = column["type"].get<std::string>();
      const std::size_t open = type.find('(');
      const int number = open == std::string::npos ? 0 : std::stoi(type.substr(open + 1));
      definition.columns.push_back(
          {.name = column["name"].get<std::string>(),
           .type = type.starts_with("CHAR(") ? "CHARACTER" : type.substr(0, open),
           .length = static_cast<std::uint32_t>(number * (type.ends_with("K)") ? 1024 : 1)),
           .scale = type.starts_with("TIMESTAMP") ? number : 0,
           .is_nullable = column["nullable"].get<bool>(),
           .code_page = 1208});
    }
    return {definition, {}, nullptr};
  }

  static Texts expected(const Json& values) {
    Texts texts;
    for (const Json& value : values)
      texts.push_back(value.is_string() ? value.get<std::string>() : value.dump());
    return texts;
  }

  static void expect_insert(const Record& record, const Json& file) {
    const Json& header = file["log_header"];
    EXPECT_EQ(record.kind, Record::Kind::work);
    EXPECT_EQ(record.lri, (Lri{header["lfs"].get<std::uint64_t>(), header["lsn"].get<std::uint64_t>()}));
    EXPECT_EQ(record.length, header["length"].get<std::uint32_t>());
    EXPECT_EQ(record.tid, six_bytes(bytes_from(header["tid_hex"].get<std::string>()), 0));
    const Work work(record, {});
    EXPECT_EQ(work.kind, Work::Kind::insert);
    EXPECT_EQ(work.table, table_id(file["dms"]["tbspaceid"].get<std::uint16_t>(),
                                   file["dms"]["tableid"].get<std::uint16_t>()));
  }

 private:
  std::filesystem::path folder_;
};

TEST_F(Db2Records, DecodesAWholeInsert) {
  const Json file = json("luw-11.5.9-insert.json");
  const std::string buffer = bytes("luw-11.5.9-insert.hex");
  const Record record = Record::parse_start(buffer, {});
  expect_insert(record, file);
  std::vector<Rid> rids;
  Work(record, {}).for_each_row([&](Rid rid, std::string_view, std::string_view) { rids.push_back(rid); });
  EXPECT_EQ(rids, std::vector{six_bytes(bytes_from(file["dms"]["rid_hex"].get<std::string>()), 0)});
  EXPECT_EQ(rows_of(table_of(file), buffer), std::vector(1, expected(file["values"])));
}

TEST_F(Db2Records, ReadsTheStartOfAnInsertAndTellsThatItIsCut) {
  const Json file = json("luw-insert-truncated.json");
  const Json& header = file["log_header"];
  const std::string buffer =
      prefix_for({header["lfs"].get<std::uint64_t>(), header["lsn"].get<std::uint64_t>()}) +
      bytes("luw-insert-truncated.hex");
  expect_insert(Record::parse_start(buffer, {}), file);
  const Table table = table_of(file);
  EXPECT_THROW(std::ignore = rows_of(table, buffer), Malformed);
  std::size_t fixed_bytes = 0;
  for (const StoredColumn& column : table.columns) fixed_bytes += column.decoder.width();
  EXPECT_EQ(fixed_bytes, file["row_header"]["fixed_length"].get<std::size_t>());
}

TEST_F(Db2Records, DecodesRowsWithInlineLobs) {
  const Json file = json("luw-9.7-row-images.json");
  ASSERT_FALSE(file["rows"].empty());
  for (const Json& given : file["rows"]) {
    const std::string row =
        row_with(bytes_from(given["hex"].get<std::string>()), given["fixed_length"].get<std::size_t>());
    EXPECT_EQ(row.size(), given["row_length"].get<std::size_t>());
    EXPECT_EQ(texts_of(table_of(file), row), expected(given["values"]));
  }
}

/// An update from a standard row to one with VALUE COMPRESSION.
std::string update_entry() {
  const std::string fixed =
      "01234c"
      "d003000000003022"
      "20261015131415123456789012";
  const std::string start = bytes_from("01a3 0200 0b00") + std::string(14, '\0');
  const std::string body =
      start + row_with(bytes_from(fixed + "2100 0200 00  2300 0500  00e9 6900000078"), 33) + start +
      row_with(bytes_from("0c00 0f00 1700 2480 2500 2a00" + fixed + "01 6900000079"), 5, 2);
  std::string entry = prefix_for({});
  put_low_first(entry, 40 + body.size(), 4);
  put_low_first(entry, 0x0002'004E, 4);
  entry.resize(Record::kPrefixBytes + 40);
  return entry + body;
}

TEST(Db2Damage, GivesRowsOrAnErrorAndNothingElse) {
  const Table table({.columns = {{.type = "DECIMAL", .length = 5, .scale = 2},
                                 {.type = "DECFLOAT", .length = 8},
                                 {.type = "TIMESTAMP", .length = 13, .scale = 12},
                                 {.type = "VARGRAPHIC", .length = 9, .is_nullable = true, .code_page = 1200},
                                 {.type = "CLOB", .length = 99, .code_page = 943}}},
                    {}, nullptr);
  const std::string sound = update_entry() + update_entry();
  const std::vector<Texts> rows = rows_of(table, sound);
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[0], (Texts{"12.34", "7.50", "2026-10-15 13:14:15.123456789012", "é", "x"}));
  EXPECT_EQ(rows[1], (Texts{"12.34", "7.50", "2026-10-15 13:14:15.123456789012", "", "y"}));

  constexpr int kTrials = 20'000;
  int refused = 0;
  for (unsigned seed = 1; seed <= kTrials; ++seed) {
    std::mt19937 random(seed);
    // Of just its size, so that a sanitizer sees any read past it.
    std::vector<char> buffer(sound.begin(),
                             sound.end() - (seed % 8 == 0 ? static_cast<int>(random() % 200) : 0));
    for (auto left = 1 + (random() % 4); left > 0; --left)
      buffer[random() % buffer.size()] = static_cast<char>(random() % 2 == 0 ? random() : random() % 16);
    try {
      std::ignore = rows_of(table, {buffer.data(), buffer.size()});
    } catch (const Malformed&) {
      ++refused;
    } catch (const Untold&) {
      ++refused;
    }
  }
  // No record has a checksum, so a changed value or an unused byte passes.
  EXPECT_GT(refused, kTrials / 2);
  EXPECT_LT(refused, kTrials);
}

}  // namespace
}  // namespace tc::db2
