// Single records from real servers, against what `changes` cannot show of them: their rows' addresses, and
// the records that belong to no heap table.

#include <absl/strings/escaping.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "sources/oracle/decode/lob.h"
#include "sources/oracle/decode/row_change.h"
#include "sources/oracle/decode/undo.h"

namespace tc::oracle {
namespace {

using Json = nlohmann::json;
using testing::ElementsAre;

class OracleRecords : public testing::Test {
 protected:
  void SetUp() override {
    const char* corpus = std::getenv("TWINCOMMIT_CORPUS");
    if (corpus == nullptr) GTEST_SKIP() << "TWINCOMMIT_CORPUS is not set";
    folder_ = std::filesystem::path(corpus) / "oracle" / "records";
  }

  /// The vectors of a scenario's records, in order of SCN.
  std::vector<Vector> load(const std::string& name) {
    const Json file = Json::parse(std::ifstream(folder_ / name / "records.json"));
    expected_ = Json::parse(std::ifstream(folder_ / name / "expected.json"));
    const Dialect dialect{{.is_big_endian = file["byte_order"] == "big"},
                          file["vector_header_bytes"] == 24 ? Dialect::kRelease11R2 : Dialect::kRelease12R2};
    records_.clear();
    for (const Json& record : file["records"])
      EXPECT_TRUE(absl::HexStringToBytes(record["hex"].get<std::string>(), &records_.emplace_back()));
    std::ranges::stable_sort(records_, {}, [&](const std::string& record) {
      return std::tuple(dialect.u16(record, 6), dialect.u32(record, 8), dialect.u16(record, 12));
    });
    std::vector<Vector> vectors;
    for (std::string_view rest : records_) {
      for (rest.remove_prefix((byte_at(rest, 4) & 4U) != 0 ? 68 : 24); !rest.empty();)
        vectors.emplace_back(rest, dialect);
    }
    return vectors;
  }

  std::filesystem::path folder_;
  Json expected_;
  std::vector<std::string> records_;
};

std::string op_name(Statement statement) {
  return statement == Statement::insert ? "INSERT" : statement == Statement::update ? "UPDATE" : "DELETE";
}

std::vector<std::string> values_of(const RowImage& row) {
  std::vector<std::string> values;
  values.reserve(row.size());
  for (std::size_t at = 0; at < row.size(); ++at) values.emplace_back(row[at].bytes);
  return values;
}

TEST_F(OracleRecords, EachChangeHasItsRowid) {
  std::size_t changes = 0;
  for (const auto& scenario : std::filesystem::directory_iterator(folder_)) {
    const std::string name = scenario.path().filename();
    const std::vector<Vector> vectors = load(name);
    const Json expected = expected_.value("changes", Json::array());
    if (expected.empty() || !expected[0].contains("rowid")) continue;
    std::vector<std::string> found;
    RowAssembler assembler;
    for (std::size_t at = 0; at < vectors.size(); ++at) {
      if (vectors[at].opcode() != Opcode::undo) continue;
      const Vector& change = vectors.at(at + 1);
      const UndoEntry entry(vectors[at].fields()[2], change.dialect());
      assembler.add(entry.object, vectors[at].fields(), change.fields(), [&](const RowChange& row) {
        found.push_back(op_name(row.statement) + ' ' + row.address.rowid(change.data_object()));
      });
    }
    std::vector<std::string> wanted;
    for (const Json& change : expected)
      wanted.push_back(change.value("op", "") + ' ' + change.value("rowid", ""));
    EXPECT_EQ(found, wanted) << name;
    EXPECT_THAT(assembler.finish(), testing::IsEmpty()) << name;
    changes += found.size();
  }
  EXPECT_GE(changes, 35);
}

TEST_F(OracleRecords, AnIndexOrganizedRowIsUpdated) {
  const std::vector<Vector> vectors = load("iot-update-10-30");
  std::size_t changes = 0;
  RowAssembler().add_indexed(
      vectors.at(1).code(), vectors[0].fields(), vectors[1].fields(), 3, [&](const RowChange& row) {
        EXPECT_EQ(op_name(row.statement), expected_["changes"][changes++].value("op", ""));
        EXPECT_THAT(values_of(row.before), ElementsAre("\xC1\x04", "name1-03", "name22-03"));
        EXPECT_THAT(values_of(row.after), ElementsAre("\xC1\x04", "name1-03", "name22-03", "descr1-03-U",
                                                      "descr22-03-U", "descr333-03-U", "descr4444-03-U"));
      });
  EXPECT_EQ(changes, 1);
}

TEST_F(OracleRecords, ALobWriteIsMarkedInBothByteOrders) {
  for (const char* name : {"lob-marker-write", "lob-marker-write-big-endian"}) {
    const Vector vector = load(name).at(0);
    const Json& expected = expected_["lob_marker"];
    const LobMarker marker = LobMarker::of(vector).value_or(LobMarker());
    EXPECT_EQ(marker.object, expected["object"]);
    EXPECT_EQ(vector.container(), expected["con_id"]);
    EXPECT_EQ(absl::BytesToHexString(bytes_of(marker.id)), expected.value("lob_id", ""));
    EXPECT_EQ(marker.column, expected["column"]);
  }
}

TEST_F(OracleRecords, ALoadedBlockGivesItsRows) {
  for (const char* name : {"direct-load-table-block", "direct-load-index-block"}) {
    const Vector vector = load(name).at(0);
    const Json& expected = expected_["block"];
    const LoadedBlock block(vector.fields());
    EXPECT_TRUE(block.is_data());
    EXPECT_EQ(block.data_object(), expected["object"]);
    EXPECT_EQ(vector.container(), expected["con_id"]);
    int rows = 0;
    if (block.has_rows())
      block.for_each_row(vector.block(), /*has_row_scn=*/false, [&](RowAddress, auto) { ++rows; });
    EXPECT_EQ(rows, expected.value("rows", 0));
  }
}

}  // namespace
}  // namespace tc::oracle
