// What no recording has: DDL, bulk loads and off-row values changed in place, from records of our own making.

#include <gmock/gmock.h>

#include <fstream>

#include "io/spill_file.h"
#include "sources/sqlserver/decode/page.h"
#include "sources/sqlserver/replay/rewinder.h"
#include "support/sqlserver_rig.h"

namespace tc::mssql {
namespace {

using test::Bytes;
using test::RigColumn;
using test::SystemRow;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr ObjectId kObject = 100;
constexpr PartitionId kPartition = 0x0100'0000'0010'0000;
constexpr PartitionId kOther = 0x0100'0000'0011'0000;
constexpr BlobId kBlob = 77;
constexpr std::uint32_t kPiecePage = 900;

const RigColumn id_column{
    .name = "id", .id = 1, .type = {.id = 56, .length = 4}, .offset = 4, .null_bit = 1, .key_ordinal = 1};
const RigColumn n_column{.name = "n", .id = 2, .type = {.id = 56, .length = 4}, .offset = 8, .null_bit = 2};
const RigColumn body_column{
    .name = "body", .id = 3, .type = {.id = 165, .length = -1}, .offset = -1, .null_bit = 3};
const RigColumn added_column{
    .name = "m", .id = 4, .type = n_column.type, .offset = 12, .null_bit = 4, .older_value = 7};

std::string row_of(int id, int n, const std::string& body = {}) {
  return test::stored_row(Bytes(12).set<int>(4, id).set<int>(8, n), 3, {body});
}

std::string key_of(std::string_view bytes) { return '\x16' + std::string(bytes) + std::string("\1\0\0", 3); }

std::string pointer_to(std::size_t size) {
  return '^' + Bytes(24)
                   .set<char>(0, 4)
                   .set<int>(8, kBlob)
                   .set<int>(12, size)
                   .set<int>(16, kPiecePage)
                   .set<char>(20, 1);
}

std::string piece_of(std::string_view data) {
  return Bytes(14)
      .set<char>(0, 8)
      .set<std::uint16_t>(2, 14 + data.size())
      .set<int>(6, kBlob)
      .set<char>(12, 3)
      .append(data);
}

std::string page_of(PartitionId unit, std::uint32_t number, Lsn lsn, const std::vector<std::string>& rows) {
  Bytes page(kPageBytes);
  page.set<std::uint16_t>(0, 0x0101).set<std::uint16_t>(6, unit >> 48U).set<std::uint16_t>(22, rows.size());
  page.set<int>(24, unit >> 16U)
      .set<int>(32, number)
      .set<char>(36, 1)
      .set<int>(40, lsn.vlf)
      .set<int>(48, lsn.slot);
  std::size_t offset = 96;
  for (std::size_t slot = 0; slot < rows.size(); offset += rows[slot++].size())
    page.set<std::uint16_t>(kPageBytes - 2 - (2 * slot), offset)
        .replace(offset, rows[slot].size(), rows[slot]);
  return page.substr();
}

struct At {
  PartitionId partition = kPartition;
  int context = 2;
  std::uint32_t page = 500;
  int slot = 0;
};
constexpr At kOnPiece{.context = 5, .page = kPiecePage};

class Replaying : public testing::Test {
 protected:
  /// A clustered table, or a heap.
  void create(std::uint32_t primary_key, bool is_heap = false) {
    RigColumn id = id_column;
    id.key_ordinal = is_heap ? 0 : 1;
    rig_.add_table(kObject, kPartition, "t", {id, n_column, body_column}, primary_key);
    rig_.start();
  }

  Lsn log(const std::string& record) {
    records_.emplace_back(Lsn{.vlf = 1, .slot = static_cast<std::uint32_t>(records_.size() + 1)}, record);
    rig_.replay.replayer.apply(last(), Record(record));
    return last();
  }
  [[nodiscard]] Lsn last() const { return records_.back().first; }

  void begin(std::string_view name = "user_transaction", int kind = 1, TxnId outer = 0) {
    log(test::log_record(Operation::begin, txn_ = ++last_txn_,
                         Bytes(76).set<int>(32, kind).set<int>(64, outer), {test::utf16(name)}));
  }
  void commit() { log(test::log_record(Operation::commit, txn_, Bytes(80).set<int>(28, 45'000), {})); }
  void abort() { log(test::log_record(Operation::abort, txn_, Bytes(80), {})); }
  /// One compensation for each record, as the server writes them.
  void roll_back_to(Lsn to) {
    for (std::uint32_t previous = last().slot - 1; previous >= to.slot; --previous)
      log(test::log_record(Operation::modify_row, txn_,
                           Bytes(62).set<int>(4, 1).set<std::uint16_t>(12, previous).set<char>(14, 1), {}));
  }

  Lsn on_page(Operation operation, const At& at, const std::vector<std::string>& elements,
              std::size_t offset = 0) {
    Bytes fixed(62);
    fixed.set<char>(23, at.context).set<int>(24, at.page).set<char>(28, 1).set<std::uint16_t>(30, at.slot);
    const PartitionId unit = at.partition != 0 ? at.partition : kPartition;
    fixed.set<int>(32, unit >> 16U).set<std::uint16_t>(46, unit >> 48U).set<PartitionId>(48, at.partition);
    fixed.set<std::uint16_t>(56, offset)
        .set<std::uint16_t>(58, elements.empty() ? 0 : elements.front().size());
    return log(test::log_record(operation, txn_, fixed, elements));
  }
  Lsn insert(const std::string& row, const At& at) { return on_page(Operation::insert_rows, at, {row}); }
  Lsn insert(const std::string& row) { return insert(row, {}); }
  Lsn remove(const std::string& row, const At& at) { return on_page(Operation::delete_rows, at, {row}); }
  /// Logs the bytes from the first that differs.
  Lsn update(const std::string& was, const std::string& now, const At& at, std::size_t key_bytes = 4) {
    const auto same = static_cast<std::size_t>(std::ranges::mismatch(was, now).in1 - was.begin());
    return on_page(Operation::modify_row, at,
                   {was.substr(same), now.substr(same), key_of(was.substr(4, key_bytes))}, same);
  }

  static At in_catalog(const SystemRow& row) { return {.partition = space_of(row.first)}; }
  void insert(const SystemRow& row) { insert(row.second, in_catalog(row)); }
  void remove(const SystemRow& row) { remove(row.second, in_catalog(row)); }
  void update(const SystemRow& was, const SystemRow& now, std::size_t key_bytes = 8) {
    update(was.second, now.second, in_catalog(was), key_bytes);
  }

  void fill(const std::vector<std::string>& rows) {
    begin();
    for (int slot = 0; const std::string& row : rows) insert(row, {.slot = slot++});
    commit();
    rig_.take();
  }
  void fill_with_large_value() {
    begin();
    insert(piece_of("abcd"), kOnPiece);
    insert(row_of(1, 10, pointer_to(4)));
    commit();
    EXPECT_THAT(rig_.take(), ElementsAre(R"(insert t - id=1,n=10,body=\x61626364)"));
  }

  void allocate_in_bulk() {
    const TxnId outer = txn_;
    begin("BulkExtentAlloc", 3, outer);
    on_page(Operation::set_bits, {.context = 10}, {});
    commit();
    txn_ = outer;
  }
  void add_column() {
    insert(test::column_row(kObject, added_column));
    for (const SystemRow& row : test::stored_column_rows(kPartition, added_column)) insert(row);
  }
  void rebuild(std::uint64_t count, const std::vector<std::string>& logged, bool adds_column = false) {
    begin("ALTER INDEX");
    if (adds_column) add_column();
    const TxnId outer = txn_;
    insert(test::rowset_row(kObject, kOther, 0, /*is_being_built=*/true));
    insert(test::unit_row(kOther));
    for (const RigColumn& column : {id_column, n_column, body_column})
      insert(test::stored_column_rows(kOther, column).front());
    if (adds_column) insert(test::stored_column_rows(kOther, added_column).front());
    begin("offline index build", 3, outer);
    if (!logged.empty())
      on_page(Operation::format_page, {.partition = kOther, .page = 700}, {page_of(kOther, 700, {}, logged)});
    commit();
    txn_ = outer;
    remove(test::rowset_row(kObject, kPartition));
    remove(test::unit_row(kPartition));
    update(test::rowset_row(kObject, kOther, 0, /*is_being_built=*/true),
           test::rowset_row(kObject, kOther, count));
    commit();
  }

  test::SqlServerRig rig_{Audience::Purpose::replicate};
  std::vector<std::pair<Lsn, std::string>> records_;
  TxnId txn_ = 0;
  TxnId last_txn_ = 0;
};

TEST_F(Replaying, ACopyShowsNothingOfAnOpenTransaction) {
  create(1);
  fill({row_of(1, 10), row_of(2, 20)});
  begin();
  update(row_of(1, 10), row_of(1, 11), {});
  update(row_of(1, 11), row_of(1, 12), {});
  remove(row_of(2, 20), {});
  insert(row_of(3, 30));
  EXPECT_THAT(rig_.rows(kObject), ElementsAre(R"(id=1,n=10,body=\x)", R"(id=2,n=20,body=\x)"));
  commit();
  EXPECT_THAT(rig_.rows(kObject), ElementsAre(R"(id=1,n=12,body=\x)", R"(id=3,n=30,body=\x)"));
}

TEST_F(Replaying, ATruncateIsToldInItsPlaceAndCanBeRolledBack) {
  create(1);
  fill({row_of(1, 10)});
  begin();
  update(test::unit_row(kPartition), test::unit_row(kPartition, /*has_pages=*/false));
  EXPECT_THAT(rig_.rows(kObject), testing::SizeIs(1));
  abort();
  begin();
  update(row_of(1, 10), row_of(1, 11), {});
  update(test::unit_row(kPartition), test::unit_row(kPartition, /*has_pages=*/false));
  insert(row_of(2, 20));
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre(R"(update t - id=1,n=11,body=\x)", "truncate t - -",
                                       R"(insert t - id=2,n=20,body=\x)"));
  EXPECT_THAT(rig_.rows(kObject), ElementsAre(R"(id=2,n=20,body=\x)"));
}

TEST_F(Replaying, ADropIsNoTruncate) {
  create(1);
  fill({row_of(1, 10)});
  begin();
  for (const SystemRow& row :
       {test::rowset_row(kObject, kPartition), test::unit_row(kPartition), test::object_row(kObject, "t")})
    remove(row);
  commit();
  EXPECT_THAT(rig_.take(), IsEmpty());
  EXPECT_THAT(rig_.reading, IsEmpty());
}

TEST_F(Replaying, AnAddedColumnHasItsDefaultInOldRows) {
  create(1);
  fill({row_of(1, 10)});
  begin();
  add_column();
  EXPECT_EQ(rig_.reading.front().schema->columns.size(), 3);
  commit();
  EXPECT_EQ(rig_.reading.front().schema->columns.back().older_value, "7");
  begin();
  update(row_of(1, 10), row_of(1, 11), {});
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre(R"(update t - id=1,n=11,body=\x,m=7)"));
}

TEST_F(Replaying, DdlThatWentBackToASavepointDoesNotDelayAnothers) {
  create(1);
  begin();
  const Lsn savepoint = last();
  update(test::unit_row(kPartition), test::unit_row(kPartition, /*has_pages=*/false));
  roll_back_to(savepoint);
  begin();
  add_column();
  commit();
  EXPECT_EQ(rig_.reading.front().schema->columns.size(), 4);
}

TEST_F(Replaying, RowsThatChangeWithTheirTablesShapeNeedACopy) {
  create(1);
  fill({row_of(1, 10)});
  begin();
  update(test::object_row(kObject, "t"), test::object_row(kObject, "u"), 4);
  update(row_of(1, 10), row_of(1, 11), {});
  update(test::object_row(kObject, "u"), test::object_row(kObject, "t"), 4);
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre("unreadable t"));
  EXPECT_THAT(rig_.rows(kObject), ElementsAre(R"(id=1,n=11,body=\x)"));
}

TEST_F(Replaying, ARebuildGivesNoChangeAndItsRowsAreKnown) {
  create(1);
  fill({row_of(1, 10), row_of(2, 20)});
  rebuild(2, {row_of(1, 10), row_of(2, 20)});
  begin();
  update(row_of(2, 20), row_of(2, 21), {.partition = kOther});
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre(R"(update t - id=2,n=21,body=\x)"));
  EXPECT_EQ(rig_.replay.mirror.loss(kOther), nullptr);
}

TEST_F(Replaying, AColumnThatIsAddedWithARebuildNeedsACopy) {
  create(1);
  fill({row_of(1, 10)});
  rebuild(1, {test::stored_row(Bytes(16).set<int>(4, 1).set<int>(8, 10).set<int>(12, 7), 4, {""})},
          /*adds_column=*/true);
  EXPECT_THAT(rig_.take(), ElementsAre("unreadable t"));
  EXPECT_THAT(rig_.rows(kObject), ElementsAre(testing::EndsWith("m=7")));
}

TEST_F(Replaying, ARebuildThatLogsNoRowsLosesThem) {
  create(1);
  fill({row_of(1, 10), row_of(2, 20)});
  rebuild(2, {});
  EXPECT_THAT(rig_.take(), IsEmpty());
  EXPECT_NE(rig_.replay.mirror.loss(kOther), nullptr);
  begin();
  update(row_of(2, 20), row_of(2, 21), {.partition = kOther});
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre("unreadable t"));
}

TEST_F(Replaying, ASwitchedPartitionNeedsACopyOfBothTables) {
  rig_.add_table(kObject + 1, kOther, "u", {id_column, n_column, body_column});
  create(1);
  begin();
  update(test::rowset_row(kObject, kPartition), test::rowset_row(kObject + 1, kPartition));
  update(test::rowset_row(kObject + 1, kOther), test::rowset_row(kObject, kOther));
  commit();
  EXPECT_THAT(rig_.take(), testing::UnorderedElementsAre("unreadable t", "unreadable u"));
}

TEST_F(Replaying, ABulkLoadIsToldOnlyIfItsPagesAreLogged) {
  create(0, /*is_heap=*/true);
  for (const bool is_logged : {true, false}) {
    begin("BULK INSERT");
    allocate_in_bulk();
    if (is_logged)
      on_page(Operation::format_page, {.context = 1}, {page_of(kPartition, 500, {}, {row_of(1, 10)})});
    commit();
    EXPECT_THAT(rig_.take(), ElementsAre(is_logged ? R"(insert t - id=1,n=10,body=\x)" : "unreadable t"));
  }
}

TEST_F(Replaying, ALoggedRowDoesNotStandForABulkLoadOnAServer) {
  struct : Mirror::Fetcher {
    void fetch(PageId /*page*/) override {}
    std::string piece_after(std::string_view /*address*/) override { return {}; }
  } server;
  rig_.replay.mirror.fetch_with(server);
  create(0, /*is_heap=*/true);
  for (const bool is_logged : {true, false}) {
    begin("BULK INSERT");
    allocate_in_bulk();
    if (is_logged)
      on_page(Operation::format_page, {.context = 1}, {page_of(kPartition, 500, {}, {row_of(1, 10)})});
    insert(row_of(2, 20), {.context = 1, .page = 400});
    commit();
    EXPECT_THAT(rig_.take(), testing::Contains("unreadable t").Times(is_logged ? 0 : 1));
  }
}

TEST_F(Replaying, AnUnknownOperationOrOtherOldBytesAreNeverPassedOver) {
  create(1);
  fill({row_of(1, 10)});
  begin();
  on_page(static_cast<Operation>(99), {}, {});
  commit();
  begin();
  update(row_of(1, 9), row_of(1, 11), {});
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre("unreadable t", "unreadable t"));
  EXPECT_THAT(rig_.replay.mirror.loss(kPartition), testing::Pointee(testing::HasSubstr("operation 99")));
}

TEST_F(Replaying, APartitionsIdThatChangesInPlaceIsRefused) {
  create(1);
  begin();
  EXPECT_THROW(update(test::rowset_row(kObject, kPartition), test::rowset_row(kObject, kOther)), Malformed);
}

TEST_F(Replaying, APartitionWithAnImpossibleIdIsRefused) {
  rig_.add_table(kObject, kOwners, "t", {id_column});
  EXPECT_THROW(rig_.start(), Error);
}

TEST_F(Replaying, APieceThatIsCutToLessThanItsHeaderNeedsACopy) {
  create(1);
  fill_with_large_value();
  begin();
  update(piece_of("abcd"), piece_of("").substr(0, 1), kOnPiece);
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre("unreadable t"));
}

TEST_F(Replaying, AnOffRowValueIsToldOnlyWhenItChanges) {
  create(1);
  fill_with_large_value();
  begin();
  update(row_of(1, 10, pointer_to(4)), row_of(1, 11, pointer_to(4)), {});
  commit();
  begin();
  update(piece_of("abcd"), piece_of("abce"), kOnPiece);
  commit();
  EXPECT_THAT(rig_.take(),
              ElementsAre("update t - id=1,n=11,body=unchanged", R"(update t - id=1,n=11,body=\x61626365)"));
}

TEST_F(Replaying, ARowWithoutAKeyHasItsOldOffRowValue) {
  create(0, /*is_heap=*/true);
  fill_with_large_value();
  begin();
  on_page(Operation::modify_row, kOnPiece, {"", "e"}, 18);
  update(row_of(1, 10, pointer_to(4)), row_of(1, 10, pointer_to(5)), {});
  remove(piece_of("abcde"), kOnPiece);
  const Lsn savepoint = remove(row_of(1, 10, pointer_to(5)), {});
  insert(piece_of("x"), kOnPiece);
  insert(row_of(2, 20, pointer_to(1)));
  roll_back_to(savepoint);
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre(R"(update t id=1,n=10,body=\x61626364 id=1,n=10,body=\x6162636465)",
                                       R"(delete t id=1,n=10,body=\x6162636465 -)"));
}

TEST_F(Replaying, AnOffRowChangeThatIsRolledBackLeavesNothing) {
  create(1);
  fill_with_large_value();
  begin();
  const Lsn savepoint = insert(row_of(2, 20));
  update(piece_of("abcd"), piece_of("abce"), kOnPiece);
  update(row_of(1, 10, pointer_to(4)), row_of(1, 11, pointer_to(4)), {});
  roll_back_to(savepoint);
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre(R"(insert t - id=2,n=20,body=\x)"));
  EXPECT_THAT(rig_.rows(kObject), testing::Contains(R"(id=1,n=10,body=\x61626364)"));
}

TEST_F(Replaying, ADeleteThatIsRolledBackDoesNotHideAnOffRowChangeOfAnUnknownRow) {
  create(1);
  fill_with_large_value();
  rig_.replay.mirror.store().put(kOwners, bytes_of(kBlob), {});
  begin();
  const Lsn savepoint = update(piece_of("abcd"), piece_of("abce"), kOnPiece);
  remove(row_of(1, 10, pointer_to(4)), {});
  roll_back_to(savepoint);
  commit();
  EXPECT_THAT(rig_.take(), ElementsAre("unreadable t"));
}

TEST_F(Replaying, TwoRowsThatShareAKeyForAMomentNeedACopy) {
  create(1, /*is_heap=*/true);
  fill({row_of(1, 10), row_of(2, 20)});
  begin();
  update(row_of(2, 20), row_of(3, 20), {.slot = 1});
  update(row_of(1, 10), row_of(2, 10), {.slot = 0});
  commit();
  EXPECT_THAT(rig_.take(), testing::Not(testing::Contains("unreadable t")));
  begin();
  update(row_of(2, 10), row_of(3, 10), {.slot = 0});
  update(row_of(3, 20), row_of(4, 20), {.slot = 1});
  commit();
  EXPECT_THAT(rig_.take(), testing::Contains("unreadable t"));
}

TEST_F(Replaying, TheServersOwnMovesGiveNoChange) {
  create(0, /*is_heap=*/true);
  fill({row_of(1, 10)});
  for (const int n : {10, 11}) {
    begin("ShrinkD", 3);
    remove(row_of(1, 10), {.page = n == 10 ? 500U : 400U});
    insert(row_of(1, n), {.page = n == 10 ? 400U : 300U});
    commit();
    EXPECT_EQ(rig_.take().size(), n - 10);
  }
}

TEST_F(Replaying, AClusteredRowThatTheServerInsertsBeforeItDeletesItIsNotLostSilently) {
  create(1);
  fill({row_of(1, 10)});
  for (const bool inserts_first : {false, true}) {
    begin("ShrinkD", 3);
    if (inserts_first) insert(row_of(1, 10), {.page = 400});
    remove(row_of(1, 10), {});
    if (!inserts_first) insert(row_of(1, 10));
    commit();
    EXPECT_EQ(rig_.replay.mirror.loss(kPartition) != nullptr, inserts_first);
  }
  EXPECT_THAT(rig_.take(), ElementsAre("unreadable t"));
}

// Each of two pages is read at any moment of a history with updates, a rollback, a split and a delete.
TEST_F(Replaying, PagesFromAnyMomentAreTakenBackToTheCut) {
  create(1);
  using Rows = std::vector<std::string>;
  const Rows at_cut{row_of(1, 10), row_of(2, 20), row_of(3, 30)};
  fill(at_cut);
  const Lsn cut = last();
  std::vector<std::string> left{page_of(kPartition, 500, cut, at_cut)};
  std::vector<std::string> right{page_of(kPartition, 501, {}, {row_of(9, 99)})};
  const auto on_left = [&](const Rows& rows) { left.push_back(page_of(kPartition, 500, last(), rows)); };
  const auto on_right = [&](const Rows& rows) { right.push_back(page_of(kPartition, 501, last(), rows)); };
  begin();
  const TxnId user = txn_;
  update(row_of(3, 30), row_of(3, 31, "long"), {});
  on_left({row_of(1, 10), row_of(2, 20), row_of(3, 31, "long")});
  const Lsn savepoint = last();
  update(row_of(1, 10), row_of(1, 11), {});
  on_left({row_of(1, 11), row_of(2, 20), row_of(3, 31, "long")});
  roll_back_to(savepoint);
  on_left({row_of(1, 10), row_of(2, 20), row_of(3, 31, "long")});
  begin("SplitPage", 3);
  on_page(Operation::format_page, {.page = 501}, {});
  on_page(Operation::insert_rows, {.partition = 0, .page = 501}, {row_of(2, 20), row_of(3, 31, "long")});
  on_right({row_of(2, 20), row_of(3, 31, "long")});
  commit();
  on_left({row_of(1, 10)});
  txn_ = user;
  update(row_of(1, 10), row_of(1, 12), {});
  on_left({row_of(1, 12)});
  remove(row_of(2, 20), {.page = 501});
  insert(row_of(4, 40), {.page = 501});
  on_right({row_of(3, 31, "long"), row_of(4, 40)});

  const auto index = rig_.replay.audience.tables().index();
  for (const auto& [one, other] : std::views::cartesian_product(left, right)) {
    Rows found;
    Rewinder rewinder(
        index.get(), Cut(cut), {},
        [&](const Site&, Space, std::string_view, std::string_view row) { found.emplace_back(row); },
        [](const Site&, const Malformed& fault) { ADD_FAILURE() << fault.what(); });
    for (const auto& [lsn, record] : records_) rewinder.scan(lsn, record);
    rewinder.take(Page(one));
    rewinder.take(Page(other));
    EXPECT_THAT(found, testing::UnorderedElementsAreArray(at_cut));
  }
}

void expect_store_like_map(std::size_t memory_bytes, bool is_in_order) {
  RowStore store(std::filesystem::temp_directory_path(), memory_bytes);
  std::map<std::pair<Space, std::string>, std::string> model;
  for (std::size_t step = 0; step < 5000; ++step) {
    const std::pair<Space, std::string> key(step % 3,
                                            std::to_string((is_in_order ? step : step * step) % 401));
    ASSERT_EQ(store.find(key.first, key.second), model[key]);
    store.put(key.first, key.second, model[key] = std::string(step % 7 * 40, static_cast<char>(step)));
  }
  store.clear(0);
  std::erase_if(model, [](const auto& entry) { return entry.first.first == 0 || entry.second.empty(); });
  decltype(model) scanned;
  for (Space space = 0; space < 3; ++space)
    store.scan(space, [&](std::string_view key, std::string_view value) {
      EXPECT_TRUE(scanned.emplace(std::pair(space, key), value).second);
    });
  EXPECT_EQ(scanned, model);
}

TEST(RowStore, IsTheSameBeyondItsMemory) {
  for (const std::size_t memory_bytes : {4 * kKiB, 400 * kKiB, 4 * kMiB}) {
    for (const bool is_in_order : {false, true}) expect_store_like_map(memory_bytes, is_in_order);
  }
}

TEST(RowStore, GivesNoRowThatTheDiskHasChanged) {
  const std::filesystem::path directory = std::filesystem::temp_directory_path() / unique_name();
  RowStore store(directory, kMiB);
  // More than SQLite keeps in memory.
  for (std::uint32_t key = 0; key < 8000; ++key)
    store.put(0, bytes_of(std::byteswap(key)), std::string(3000, 'a'));
  for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (std::error_code ignored; read_symlink(open, ignored).parent_path() != directory) continue;
    std::fstream file(open.path());
    std::string start(kMiB, '\0');
    file.read(start.data(), std::ssize(start));
    for (auto at = start.find(std::string(2900, 'a')); at != std::string::npos;
         at = start.find(std::string(2900, 'a'), at + 3000))
      file.seekp(static_cast<std::streamoff>(at) + 100).put('b');
  }
  EXPECT_THROW(store.scan(0, [](std::string_view /*key*/, std::string_view /*value*/) {}), Error);
  std::filesystem::remove(directory);
}

TEST(OffRow, NoPieceIsTakenTwice) {
  const std::string piece = test::Bytes(15).set<std::uint16_t>(2, 15).set<char>(12, 3);
  const auto find = [&](std::string_view /*address*/) { return std::string_view(piece); };
  test::Bytes pointer(36);
  pointer.set<char>(0, 4).set<int>(12, 1).set<int>(24, 2);
  std::string value;
  EXPECT_THROW(std::ignore = assemble(pointer, find, value), Malformed);
  EXPECT_EQ(assemble(pointer.set<char>(28, 1), find, value), Assembly::whole);
}

}  // namespace
}  // namespace tc::mssql
