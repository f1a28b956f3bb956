#include "sources/oracle/dictionary/dictionary_file.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>

#include <format>
#include <nlohmann/json.hpp>
#include <ranges>

#include "io/file.h"
#include "model/bytes.h"
#include "model/malformed.h"
#include "sources/oracle/decode/charset.h"

namespace tc::oracle {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kDictionaryFix =
    "Write one with `twincommit dictionary`, and name it with source.dictionary.";
constexpr std::uint64_t kLargestDictionaryBytes = 1024 * kMiB;

/// A number of more than 64 bits comes as a list that starts with the low ones.
std::int64_t number_in(const Json& row, std::string_view key) {
  const auto found = row.find(key);
  if (found == row.end() || found->is_null()) return SysRow::kNull;
  const Json& value = found->is_array() && !found->empty() ? found->front() : *found;
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_number_integer()) throw Malformed(std::format("a \"{}\" is not a whole number", key));
  return value.get<std::int64_t>();
}

SysRow row_of_file(Sys table, const Json& entry, bool is_own_layout) {
  const SysTable& layout = SysTable::of(table);
  SysRow row;
  for (const SysField& number : layout.numbers) row.numbers.push_back(number_in(entry, number.key));
  if (row.numbers.front() == SysRow::kNull)
    throw Malformed(std::format(R"(a row of "{}" lacks "{}")", layout.key, layout.numbers.front().key));
  if (table == Sys::ecol) {
    require(absl::HexStringToBytes(entry.value(layout.bytes.key, ""), &row.bytes), "a default is not in hex");
  } else if (!layout.bytes.key.empty()) {
    row.bytes = entry.at(layout.bytes.key);
  }
  if (table == Sys::cdef && !entry.contains("enabled")) row.numbers[field::cdef::enabled] = 1;
  if (table == Sys::col) {
    for (const std::size_t needed :
         {field::col::segment_number, field::col::internal_number, field::col::type}) {
      if (row.numbers[needed] == SysRow::kNull)
        throw Malformed(std::format(R"(a row of "sys-col" lacks "{}")", layout.numbers[needed].key));
    }
    // The other layout writes NULL as -1. A NUMBER(p,-1) is then read as a FLOAT(p), which holds its values.
    if (row[field::col::precision] == -1) row.numbers[field::col::precision] = SysRow::kNull;
    if (row[field::col::scale] == -1 && (!is_own_layout || row[field::col::precision] == 0))
      row.numbers[field::col::scale] = SysRow::kNull;
  }
  return row;
}

Dictionary dictionary_of(const Json& file) {
  Dictionary dictionary;
  dictionary.is_from_file = true;
  dictionary.scn = file.value("schema-scn", file.value("scn", Scn{}));
  const Charset* charset = file.contains("charset-id")
                               ? Charset::numbered(file.at("charset-id"))
                               : Charset::named(file.value("nls-character-set", "AL32UTF8"));
  require(charset != nullptr, "its \"nls-character-set\" is not known");
  dictionary.facts = {.database_id = file.value("log-db-id", std::uint32_t{}),
                      .resetlogs_id = file.value("resetlogs", std::uint32_t{}),
                      .container = file.value("con-id", std::uint16_t{}),
                      .container_id = file.value("db-id", std::uint64_t{}),
                      .charset = charset->id(),
                      .zone = file.value("db-timezone", "+00:00"),
                      .logs_keys = number_in(file, "supp-log-db-primary") > 0,
                      .logs_all_columns = number_in(file, "supp-log-db-all") > 0};
  for (std::uint8_t index = 0; index < kSysTables; ++index) {
    const Sys table{index};
    const std::string_view key = SysTable::of(table).key;
    if (!file.contains(key)) {
      if (table <= Sys::col) throw Malformed(std::format(R"(it lacks "{}")", key));
      continue;
    }
    std::uint32_t unplaced = 0;
    for (const Json& entry : file.at(key)) {
      SysRow row = row_of_file(table, entry, /*is_own_layout=*/file.contains("log-db-id"));
      // No row lies in block 0, so the redo changes none that lacks an address of its own.
      const std::optional<RowAddress> address = RowAddress::parse(entry.value("row-id", ""));
      row.address = address && dictionary.at(table, *address) == nullptr
                        ? *address
                        : RowAddress{.slot = (1U << 16U) + unplaced++};
      dictionary.put(table, std::move(row));
    }
  }
  return dictionary;
}

}  // namespace

Dictionary read_dictionary(const std::filesystem::path& path) {
  const auto unusable = [&](std::string_view why) {
    return Error(ErrorKind::needs_operator,
                 std::format("Cannot use the dictionary {}: {}.", path.string(), why),
                 std::string(kDictionaryFix));
  };
  const File file(path, O_RDONLY, 0, kDictionaryFix);
  if (file.size() > kLargestDictionaryBytes) throw unusable("it is larger than 1 GiB");
  try {
    const Json json = Json::parse(file.read_all());
    require(json.is_object(), "it is not a JSON object");
    return dictionary_of(json);
  } catch (const Json::parse_error& error) {
    throw unusable(std::format("it is not plain JSON in UTF-8, from byte {} on", error.byte));
  } catch (const Json::exception& error) {
    throw unusable(std::format("a key is missing or has the wrong type ({})", error.what()));
  } catch (const Malformed& fault) {
    throw unusable(fault.what());
  }
}

std::string dictionary_text(const Dictionary& dictionary) {
  const DatabaseFacts& facts = dictionary.facts;
  Json file{{"scn", dictionary.scn},
            {"log-db-id", facts.database_id},
            {"resetlogs", facts.resetlogs_id},
            {"con-id", facts.container},
            {"db-id", facts.container_id},
            {"charset-id", facts.charset},
            {"db-timezone", facts.zone},
            {"supp-log-db-primary", facts.logs_keys},
            {"supp-log-db-all", facts.logs_all_columns}};
  for (std::uint8_t index = 0; index < kSysTables; ++index) {
    const SysTable& layout = SysTable::of(Sys{index});
    Json& rows = file[layout.key] = Json::array();
    for (const SysRow* row : dictionary.all(Sys{index})) {
      Json& entry = rows.emplace_back(Json{{"row-id", row->address.rowid(0)}});
      for (const auto& [column, number] : std::views::zip(layout.numbers, row->numbers))
        entry[column.key] = number == SysRow::kNull ? Json() : Json(number);
      if (!layout.bytes.key.empty())
        entry[layout.bytes.key] = Sys{index} == Sys::ecol ? absl::BytesToHexString(row->bytes) : row->bytes;
    }
  }
  return file.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace tc::oracle
