#include "sources/oracle/dictionary/catalog.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "sources/oracle/decode/charset.h"
#include "sources/oracle/decode/lob.h"

namespace tc::oracle {

std::string Subject::name() const {
  return table != nullptr ? table->name().text() : "SYS." + std::string(SysTable::of(sys).name);
}

Catalog::Catalog(Dictionary dictionary, const TableFilter& filter, bool needs_logging)
    : filter_(filter), needs_logging_(needs_logging) {
  replace(std::move(dictionary));
  std::ignore = settle();
}

void Catalog::replace(Dictionary dictionary) {
  dictionary_ = std::move(dictionary);
  learn_sys_tables();
  touched_.insert_range(tables_ | std::views::keys);
  for (const SysRow* tab : dictionary_.all(Sys::tab))
    touched_.insert(static_cast<ObjectId>((*tab)[field::tab::object]));
}

void Catalog::learn_sys_tables() {
  for (const SysRow* object : dictionary_.all(Sys::obj)) {
    const auto id = static_cast<ObjectId>((*object)[field::obj::id]);
    if ((*object)[field::obj::owner] != 0 || !object->bytes.ends_with('$')) continue;
    for (std::uint8_t number = 0; number < kSysTables; ++number) {
      const SysTable& layout = SysTable::of(Sys{number});
      const std::vector<const SysRow*> columns =
          layout.name == object->bytes ? dictionary_.find(Sys::col, id) : std::vector<const SysRow*>();
      if (columns.empty()) continue;
      const auto position_of = [&](const SysField& wanted) -> std::optional<std::size_t> {
        const auto found = std::ranges::find(columns, wanted.column, &SysRow::bytes);
        if (found == columns.end() || (**found)[field::col::segment_number] <= 0) return std::nullopt;
        return (**found)[field::col::segment_number] - 1;
      };
      Positions& positions = positions_.at(number) =
          layout.numbers | std::views::transform(position_of) | std::ranges::to<std::vector>();
      positions.push_back(position_of(layout.bytes));
      objects_[id] =
          data_objects_[static_cast<ObjectId>((*object)[field::obj::data_object])] = {.sys = Sys{number}};
    }
  }
}

void Catalog::apply(Sys table, const RowChange& change) {
  const SysRow* known = dictionary_.at(table, change.address);
  if (change.statement == Statement::remove) return set_row(table, change.address, std::nullopt);
  // It is of a user whom the dictionary leaves out.
  if (change.statement == Statement::update && known == nullptr) return;

  const bool is_new = change.statement == Statement::insert;
  const Positions& positions = positions_.at(std::to_underlying(table));
  SysRow row =
      is_new ? SysRow{.address = change.address, .numbers = std::vector(positions.size() - 1, SysRow::kNull)}
             : *known;
  for (std::size_t at = 0; at < positions.size(); ++at) {
    const std::optional<std::size_t> position = positions[at];
    if (!position) continue;
    const RowImage::Value value = change.after[*position];
    if (value.origin == RowImage::Origin::unknown) {
      require(!is_new, "a new row of the dictionary lacks a column");
    } else if (at < row.numbers.size()) {
      row.numbers[at] = value.bytes.empty() ? SysRow::kNull : whole_number(value.bytes);
    } else {
      row.bytes = bytes_of_value(table, value.bytes);
    }
  }
  set_row(table, change.address, std::move(row));
}

std::vector<ObjectId> Catalog::given_up_by(Sys table, const RowChange& change) const {
  std::vector<ObjectId> objects;
  if (table != Sys::obj || change.statement == Statement::insert) return objects;
  for (const std::size_t at : {field::obj::id, field::obj::data_object}) {
    const std::optional<std::size_t> position = positions_.at(std::to_underlying(table))[at];
    if (!position) continue;
    const std::string_view old = change.before[*position].bytes;
    if (!old.empty() && (change.statement == Statement::remove || old != change.after[*position].bytes))
      objects.push_back(static_cast<ObjectId>(whole_number(old)));
  }
  return objects;
}

std::optional<ObjectId> Catalog::segment_given_by(Sys table, const RowChange& change) const {
  if (table != Sys::obj || change.statement != Statement::update) return std::nullopt;
  const std::optional<std::size_t> position =
      positions_.at(std::to_underlying(table))[field::obj::data_object];
  if (!position) return std::nullopt;
  const std::string_view old = change.before[*position].bytes;
  const std::string_view fresh = change.after[*position].bytes;
  if (old.empty() || fresh.empty() || fresh == old) return std::nullopt;
  return static_cast<ObjectId>(whole_number(fresh));
}

bool Catalog::may_be_of_primary_key(const RowChange& change) const {
  if (change.statement != Statement::update) return true;
  const std::optional<std::size_t> position = positions_.at(std::to_underlying(Sys::cdef))[field::cdef::type];
  if (position && !change.before[*position].bytes.empty())
    return whole_number(change.before[*position].bytes) == kPrimaryKey;
  const SysRow* known = dictionary_.at(Sys::cdef, change.address);
  return known == nullptr || (*known)[field::cdef::type] == kPrimaryKey;
}

std::string Catalog::bytes_of_value(Sys table, std::string_view stored) const {
  if (stored.empty()) return {};
  if (table == Sys::ecol) return std::string(Locator(stored).content);
  const Charset* charset = Charset::numbered(dictionary_.facts.charset);
  std::string name;
  return charset != nullptr && charset->append(stored, name) ? name : "\\x" + absl::BytesToHexString(stored);
}

void Catalog::set_row(Sys table, RowAddress address, std::optional<SysRow> row) {
  const SysRow* known = dictionary_.at(table, address);
  if (known == nullptr ? !row : row == *known) return;
  if (table != Sys::user && table != Sys::ts) {
    if (known != nullptr) touched_.insert(static_cast<ObjectId>((*known)[0]));
    if (row) touched_.insert(static_cast<ObjectId>((*row)[0]));
  }
  if (table == Sys::tab && row && known == nullptr)
    created_.insert(static_cast<ObjectId>((*row)[field::tab::object]));
  if (dictionary_.is_from_file) {
    const auto entry = differing_.try_emplace({table, address}, known != nullptr).first;
    if (!row && !entry->second) differing_.erase(entry);
  }
  if (row) {
    dictionary_.put(table, std::move(*row));
  } else {
    dictionary_.erase(table, address);
  }
}

std::vector<TableChange> Catalog::settle() {
  std::set<ObjectId> objects;
  for (const ObjectId object : std::exchange(touched_, {})) {
    const auto part = table_of_part_.find(object);
    objects.insert(part == table_of_part_.end() ? object : part->second);
  }
  std::vector<TableChange> changes;
  for (const ObjectId object : objects) {
    auto known = tables_.extract(object);
    TableChange change{.before = known ? known.mapped() : nullptr, .is_created = created_.erase(object) > 0};
    if (chosen_name(dictionary_, object, filter_)) {
      change.after = tables_[object] =
          describe_table(dictionary_, object, change.before.get(), column_ids_[object]);
      column_ids_[object] = change.after->column_ids;
    } else if (dictionary_.find_one(Sys::tab, object) == nullptr) {
      column_ids_.erase(object);
    }
    if (change.before) index(*change.before, /*is_present=*/false);
    if (change.before || change.after) changes.push_back(std::move(change));
  }
  // Only now, as two tables can exchange their segments.
  for (const TableChange& change : changes) {
    if (change.after) index(*change.after, /*is_present=*/true);
  }
  return changes;
}

const Table* Catalog::table_of(ObjectId part) const {
  const auto found = table_of_part_.find(part);
  return found == table_of_part_.end() ? nullptr : tables_.at(found->second).get();
}

void Catalog::index(const Table& table, bool is_present) {
  const auto enter = [&](Index& into, ObjectId id) {
    const auto found = into.find(id);
    if (found != into.end() && found->second.table == &table) into.erase(found);
    if (is_present && id != 0 && !problem(table)) into[id] = {.table = &table};
  };
  for (const auto& [object, data_object] : table.segments) {
    enter(objects_, object);
    enter(data_objects_, data_object);
  }
  if (!table.is_index_organized) enter(objects_, table.object);
  for (const ObjectId segment : table.lob_segments) enter(lob_segments_, segment);
  for (const ObjectId part : table.parts) {
    if (is_present) {
      table_of_part_[part] = table.object;
    } else {
      table_of_part_.erase(part);
    }
  }
}

std::string Catalog::differences() const {
  nlohmann::json rows = nlohmann::json::array();
  for (const auto& [table, address] : differing_ | std::views::keys) {
    rows.push_back({table, address.block, address.slot});
    const SysRow* row = dictionary_.at(table, address);
    if (row == nullptr) continue;
    rows.back().push_back(row->numbers);
    rows.back().push_back(absl::BytesToHexString(row->bytes));
  }
  return rows.dump();
}

void Catalog::recall(std::span<const TableRecord> stored) {
  for (const TableRecord& record : stored) {
    ObjectId object = 0;
    if (!absl::SimpleAtoi(record.lineage.substr(0, record.lineage.find(' ')), &object)) continue;
    // A table that was renamed has several records.
    if (touched_.insert(object).second) column_ids_.erase(object);
    column_ids_[object].recall(record.lineage);
  }
  std::ignore = settle();
}

void Catalog::restore(const std::string& differences) {
  for (const nlohmann::json& entry : nlohmann::json::parse(differences)) {
    const RowAddress address{.block = entry.at(1), .slot = entry.at(2)};
    std::optional<SysRow> row;
    if (entry.size() > 3) {
      row = {.address = address, .numbers = entry.at(3)};
      std::ignore = absl::HexStringToBytes(entry.at(4).get<std::string>(), &row->bytes);
    }
    set_row(entry.at(0), address, std::move(row));
  }
  std::ignore = settle();
}

}  // namespace tc::oracle
