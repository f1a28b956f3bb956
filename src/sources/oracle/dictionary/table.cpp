#include "sources/oracle/dictionary/table.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <format>
#include <set>

#include "model/malformed.h"
#include "model/numbered.h"
#include "model/value_text.h"

namespace tc::oracle {
namespace {

constexpr std::int64_t bit(unsigned number) { return std::int64_t{1} << number; }

// OBJ$.TYPE# and FLAGS
constexpr std::int64_t kIndexObject = 1;
constexpr std::int64_t kTableObject = 2;
constexpr std::int64_t kTemporarySecondaryOrDropped = bit(1) | bit(4) | bit(7);
// TAB$.PROPERTY and FLAGS
constexpr std::int64_t kOfObjects = bit(0);
constexpr std::int64_t kPartitioned = bit(5);
constexpr std::int64_t kIndexOrganized = bit(6);
constexpr std::int64_t kHasOverflow = bit(7);
constexpr std::int64_t kOverflowNestedOrExternal = bit(9) | bit(13) | bit(31);
constexpr std::int64_t kRowDependencies = bit(23);
constexpr std::int64_t kMappingTable = bit(29);
// COL$.PROPERTY
constexpr std::int64_t kHidden = bit(5);
constexpr std::int64_t kStoredAsLob = bit(7);
constexpr std::int64_t kUnused = bit(15);
constexpr std::int64_t kEncrypted = bit(26);
constexpr std::int64_t kAddedWithDefault = bit(30);
constexpr std::int64_t kInvisible = bit(34);
constexpr std::int64_t kGuard = bit(39);
// CDEF$.TYPE# and DEFER
constexpr std::int64_t kKeyLogging = 14;
constexpr std::int64_t kAllColumnLogging = 17;
constexpr std::int64_t kDeferrable = bit(0);
constexpr std::int64_t kValidated = bit(2);

constexpr std::int64_t kOracleMaintainedUser = bit(8);
constexpr std::int64_t kEncryptedTablespace = bit(14);
constexpr std::int64_t kEncryptedOrCompressedLob = bit(12) | bit(13) | bit(14) | bit(15) | bit(16);

std::optional<int> optional_number(const SysRow& row, std::size_t at) {
  if (row.numbers[at] == SysRow::kNull) return std::nullopt;
  return static_cast<int>(row.numbers[at]);
}

class TableDescriber {
 public:
  TableDescriber(const Dictionary& dictionary, const SysRow& object, const SysRow& tab, TableName name)
      : dictionary_(dictionary),
        owner_(object[field::obj::owner]),
        tab_(tab),
        table_{.object = static_cast<ObjectId>(object[field::obj::id]),
               .has_row_scns = (tab[field::tab::flags] & kRowDependencies) != 0,
               .is_index_organized = (tab[field::tab::property] & kIndexOrganized) != 0,
               .blocks = static_cast<std::uint64_t>(tab[field::tab::blocks])},
        schema_{.name = std::move(name),
                .dialect = "oracle",
                .may_be_undecodable = true,
                .may_lack_rows = dictionary.is_from_file} {}

  TablePtr describe(const Table* before, const ColumnIds& earlier_ids) && {
    ColumnIds& ids = table_.column_ids = {.dropped = earlier_ids.dropped};
    for (const auto& [id, place] : earlier_ids.present) {
      if (ids.dropped.insert(id).second) unclaimed_ids_.emplace(place, id);
    }
    add_columns();
    add_segments();
    add_lobs();
    check_storage();
    check_logging();
    if (before != nullptr && before->name() == schema_.name && before->problem == table_.problem &&
        before->lacks_logging == table_.lacks_logging &&
        before->schema->definition() == schema_.definition()) {
      table_.schema = before->schema;
    } else {
      table_.schema = numbered(std::move(schema_));
    }
    return std::make_shared<const Table>(std::move(table_));
  }

 private:
  void refuse(std::string_view why) {
    if (table_.problem) return;
    table_.problem = {.cause = std::format("Cannot capture {}: {}.", schema_.name.text(), why),
                      .fix = "Leave the table out with source.exclude."};
  }

  [[nodiscard]] const SysRow* constraint(std::int64_t type) const {
    for (const SysRow* row : dictionary_.find(Sys::cdef, table_.object)) {
      if ((*row)[field::cdef::type] == type && (type != kPrimaryKey || (*row)[field::cdef::enabled] != 0))
        return row;
    }
    return nullptr;
  }

  /// By INTCOL#.
  [[nodiscard]] std::vector<std::int64_t> key_numbers() const {
    const SysRow* key = constraint(kPrimaryKey);
    if (key == nullptr || (optional_number(*key, field::cdef::defer).value_or(kValidated) &
                           (kDeferrable | kValidated)) != kValidated)
      return {};
    std::set<std::pair<std::int64_t, std::int64_t>> ordered;
    for (const SysRow* row : dictionary_.find(Sys::ccol, table_.object)) {
      if ((*row)[field::ccol::constraint] == (*key)[field::cdef::id])
        ordered.emplace((*row)[field::ccol::position], (*row)[field::ccol::internal_number]);
    }
    return ordered | std::views::values | std::ranges::to<std::vector>();
  }

  void add_columns() {
    std::vector<const SysRow*> rows = dictionary_.find(Sys::col, table_.object);
    std::ranges::sort(rows, {}, [](const SysRow* row) { return (*row)[field::col::internal_number]; });
    const std::vector<std::int64_t> key = key_numbers();
    std::map<std::int64_t, std::size_t> indexes;
    for (const SysRow* row : rows) {
      const std::int64_t number = (*row)[field::col::internal_number];
      const std::size_t index = schema_.columns.size();
      add_column(*row, std::ranges::contains(key, number));
      if (schema_.columns.size() > index) indexes[number] = index;
    }
    if (schema_.columns.empty()) refuse("the dictionary has no stored column of it");
    if (!std::ranges::all_of(key, [&](std::int64_t number) { return indexes.contains(number); })) return;
    for (const std::int64_t number : key) schema_.key.push_back(indexes[number]);
  }

  void add_column(const SysRow& row, bool is_key) {
    using namespace field::col;
    const std::int64_t properties = row[property];
    const auto place = static_cast<std::size_t>(std::clamp<std::int64_t>(row[segment_number], 0, UINT16_MAX));
    table_.width = std::max(table_.width, place);
    if ((properties & kGuard) != 0 && place > 0) table_.guard_position = place - 1;
    if ((properties & (kUnused | kGuard)) != 0 || (properties & (kHidden | kInvisible)) == kHidden) return;

    const ValueType value_type{.id = static_cast<TypeId>(row[type]),
                               .length = static_cast<std::uint32_t>(row[length]),
                               .precision = optional_number(row, precision),
                               .scale = optional_number(row, scale),
                               .charset = static_cast<std::uint16_t>(row[charset]),
                               .is_national = row[charset_form] == 2,
                               .database_zone = dictionary_.facts.zone};
    StoredColumn stored{.position = place - 1,
                        .type = value_type,
                        .decoder = {value_type, is_key},
                        .is_lob = (properties & kStoredAsLob) != 0 || value_type.id == TypeId::clob ||
                                  value_type.id == TypeId::blob || value_type.id == TypeId::json,
                        .has_implied_default = (properties & kAddedWithDefault) != 0,
                        .is_nullable = row[not_null] == 0};
    if (!stored.decoder.problem().empty())
      refuse(std::format("its column {} {}", row.bytes, stored.decoder.problem()));
    if ((properties & kEncrypted) != 0) refuse(std::format("its column {} is encrypted", row.bytes));
    // A virtual column is in no row and no log.
    if (place == 0) return;

    Column column = stored.decoder.column();
    column.name = row.bytes;
    // A column's numbers shift when one before it is dropped. Its row in COL$ stays where it is.
    column.id = claim_id(row.address.block << 10U ^ row.address.slot);
    column.knows_older_rows = !stored.has_implied_default;
    if (stored.has_implied_default) add_default(row, stored, column);
    schema_.columns.push_back(std::move(column));
    table_.columns.push_back(std::move(stored));
  }

  /// Until its column is found, an earlier id counts as dropped.
  std::uint32_t claim_id(std::uint32_t place) {
    ColumnIds& ids = table_.column_ids;
    std::uint32_t id = place;
    if (const auto earlier = unclaimed_ids_.lower_bound({place, 0});
        earlier != unclaimed_ids_.end() && earlier->first == place) {
      id = unclaimed_ids_.extract(earlier).value().second;
      ids.dropped.erase(id);
    }
    while (ids.dropped.contains(id) || !ids.present.emplace(id, place).second) ++id;
    return id;
  }

  void add_default(const SysRow& row, StoredColumn& stored, Column& column) const {
    for (const SysRow* added : dictionary_.find(Sys::ecol, table_.object)) {
      if ((*added)[field::ecol::column] != row[field::col::internal_number]) continue;
      if (const std::optional<int> guard = optional_number(*added, field::ecol::guard); guard && *guard >= 0)
        stored.guard_bit = static_cast<std::size_t>(*guard);
      if (added->bytes.empty() || stored.is_lob || !stored.decoder.problem().empty()) return;
      std::string cell;
      try {
        append_cell_with(cell, [&] { stored.decoder.append(added->bytes, cell); });
      } catch (const Malformed&) {
        return;
      }
      stored.implied_default = added->bytes;
      set_older_value(column, Cell(cell.data()));
    }
  }

  void add_segment(std::int64_t object, std::int64_t data_object) {
    table_.parts.push_back(static_cast<ObjectId>(object));
    table_.segments[table_.parts.back()] = static_cast<ObjectId>(data_object);
  }

  void add_segments() {
    table_.parts.push_back(table_.object);
    if (table_.is_index_organized) return add_top_index();
    if ((tab_[field::tab::property] & kPartitioned) == 0)
      return add_segment(table_.object, tab_[field::tab::data_object]);
    const auto add_parts = [&](Sys level, std::int64_t parent) {
      for (const SysRow* row : dictionary_.find(level, parent))
        add_segment((*row)[field::part::object], (*row)[field::part::data_object]);
    };
    add_parts(Sys::tabpart, table_.object);
    for (const SysRow* row : dictionary_.find(Sys::tabcompart, table_.object)) {
      table_.parts.push_back(static_cast<ObjectId>((*row)[field::part::object]));
      add_parts(Sys::tabsubpart, (*row)[field::part::object]);
    }
  }

  /// An enabled key names its index. A dictionary file does not, but the index is made just after the table.
  void add_top_index() {
    const SysRow* key = constraint(kPrimaryKey);
    for (const std::int64_t id :
         {key != nullptr ? (*key)[field::cdef::enabled] : 0, std::int64_t{table_.object} + 1}) {
      const SysRow* index = dictionary_.find_one(Sys::obj, id);
      if (index != nullptr && (*index)[field::obj::type] == kIndexObject &&
          (*index)[field::obj::owner] == owner_)
        return add_segment(id, (*index)[field::obj::data_object]);
    }
  }

  void add_lob_segment(std::int64_t object) {
    table_.parts.push_back(static_cast<ObjectId>(object));
    if (const SysRow* row = dictionary_.find_one(Sys::obj, object);
        row != nullptr && (*row)[field::obj::data_object] != 0)
      table_.lob_segments.push_back(static_cast<ObjectId>((*row)[field::obj::data_object]));
  }

  void add_lob(std::int64_t object) {
    add_lob_segment(object);
    for (const SysRow* fragment : dictionary_.find(Sys::lobfrag, object))
      add_lob_segment((*fragment)[field::lobpart::object]);
  }

  void add_lobs() {
    for (const SysRow* lob : dictionary_.find(Sys::lob, table_.object)) {
      if (((*lob)[field::lob::flags] & kEncryptedOrCompressedLob) != 0)
        refuse("a LOB of it is compressed or encrypted");
      add_lob((*lob)[field::lob::lob_object]);
      for (const SysRow* part : dictionary_.find(Sys::lobcomppart, (*lob)[field::lob::lob_object]))
        add_lob((*part)[field::lobpart::object]);
    }
  }

  void check_storage() {
    const std::int64_t properties = tab_[field::tab::property];
    if ((properties & kOfObjects) != 0) refuse("it is a table of objects");
    if (table_.is_index_organized &&
        ((properties & (kPartitioned | kHasOverflow)) != 0 || table_.segments.empty() ||
         schema_.key.empty() || !table_.lob_segments.empty()))
      refuse(
          "it is index-organized, with partitions, an overflow segment, a LOB or an index that is not known");
    const SysRow* space = dictionary_.find_one(Sys::ts, tab_[field::tab::ts]);
    if (space != nullptr && ((*space)[field::ts::flags] & kEncryptedTablespace) != 0)
      refuse(std::format("it lies in the encrypted tablespace {}", space->bytes));
  }

  void check_logging() {
    const DatabaseFacts& facts = dictionary_.facts;
    const bool has_key = !schema_.key.empty();
    if (table_.is_index_organized || facts.logs_all_columns || constraint(kAllColumnLogging) != nullptr ||
        (has_key && (facts.logs_keys || constraint(kKeyLogging) != nullptr)))
      return;
    table_.lacks_logging = {
        .cause = std::format(
            "The redo does not tell which row of {} an update hits, as it lacks supplemental logging "
            "of {}.",
            schema_.name.text(), has_key ? "its key" : "all columns"),
        .fix = "Add it:",
        .statements = {std::format("ALTER TABLE {} ADD SUPPLEMENTAL LOG DATA ({}) COLUMNS",
                                   quoted(schema_.name), has_key ? "PRIMARY KEY" : "ALL")}};
  }

  const Dictionary& dictionary_;
  std::int64_t owner_;
  const SysRow& tab_;
  Table table_;
  Schema schema_;
  /// Places, and the ids of the columns that were there.
  std::set<std::pair<std::uint32_t, std::uint32_t>> unclaimed_ids_;
};

std::optional<TableName> name_of(const Dictionary& dictionary, const SysRow* object) {
  const SysRow* user =
      object == nullptr ? nullptr : dictionary.find_one(Sys::user, (*object)[field::obj::owner]);
  if (user == nullptr || is_oracles_own(*user) || (*object)[field::obj::type] != kTableObject)
    return std::nullopt;
  return TableName{.schema = user->bytes, .table = object->bytes};
}

}  // namespace

bool is_oracles_own(const SysRow& user) {
  // 11.2 does not mark them.
  static const std::set<std::string_view> names = absl::StrSplit(
      "SYS SYSTEM OUTLN DBSNMP APPQOSSYS WMSYS EXFSYS CTXSYS XDB ORDSYS ORDDATA MDSYS OLAPSYS SYSMAN "
      "FLOWS_FILES "
      "APEX_030200 OWBSYS LBACSYS DVSYS DMSYS TSMSYS",
      ' ');
  return (user[field::user::spare1] & kOracleMaintainedUser) != 0 || names.contains(user.bytes);
}

void ColumnIds::recall(std::string_view fingerprint) {
  for (const std::string_view word : absl::StrSplit(fingerprint, ' ')) {
    const std::size_t colon = word.find(':');
    std::uint32_t id = 0;
    if (word.empty() || !absl::SimpleHexAtoi(word.substr(1, colon - 1), &id)) continue;
    if (word.starts_with('c')) present.emplace(id, id);
    if (word.starts_with('d')) dropped.insert(id);
    if (std::uint32_t place = 0; word.starts_with('p') && absl::SimpleHexAtoi(word.substr(colon + 1), &place))
      present[id] = place;
  }
}

std::string Table::fingerprint() const {
  std::string text = std::to_string(object);
  for (std::size_t at = 0; at < columns.size(); ++at)
    text += std::format(" c{:x}:{}:{}", schema->columns[at].id, columns[at].position,
                        std::to_underlying(columns[at].type.id));
  for (const auto& [part, data_object] : segments) text += std::format(" s{}:{}", part, data_object);
  for (const std::uint32_t id : column_ids.dropped) text += std::format(" d{:x}", id);
  for (const auto& [id, place] : column_ids.present) {
    if (id != place) text += std::format(" p{:x}:{:x}", id, place);
  }
  return text;
}

bool Table::is_same_object(std::string_view earlier) const {
  return earlier.substr(0, earlier.find(' ')) == std::to_string(object);
}

bool Table::continues(std::string_view earlier) const {
  const std::set<std::string> now = absl::StrSplit(fingerprint(), ' ');
  const std::set<std::string> then = absl::StrSplit(earlier, ' ');
  return std::ranges::includes(now, then);
}

std::optional<TableName> chosen_name(const Dictionary& dictionary, ObjectId object,
                                     const TableFilter& filter) {
  const SysRow* row = dictionary.find_one(Sys::obj, object);
  const SysRow* tab = dictionary.find_one(Sys::tab, object);
  std::optional<TableName> name = name_of(dictionary, row);
  if (!name || tab == nullptr || ((*row)[field::obj::flags] & kTemporarySecondaryOrDropped) != 0 ||
      ((*tab)[field::tab::property] & kOverflowNestedOrExternal) != 0 ||
      ((*tab)[field::tab::flags] & kMappingTable) != 0 || !filter.includes(*name) || filter.excludes(*name))
    return std::nullopt;
  return name;
}

TablePtr describe_table(const Dictionary& dictionary, ObjectId object, const Table* before,
                        const ColumnIds& earlier_ids) {
  const SysRow* row = dictionary.find_one(Sys::obj, object);
  return TableDescriber(dictionary, *row, *dictionary.find_one(Sys::tab, object),
                        name_of(dictionary, row).value_or(TableName()))
      .describe(before, earlier_ids);
}

}  // namespace tc::oracle
