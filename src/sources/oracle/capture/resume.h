#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sources/oracle/dictionary/dictionary.h"
#include "sources/oracle/log/thread_reader.h"

namespace tc::oracle {

/// What a pipeline that reads files must remember, as no server can tell it again.
struct FileMemory {
  /// Of the dictionary file, and where the first log began.
  Scn dictionary_scn = 0;
  Scn origin = 0;
  /// Catalog::differences()
  std::string differences = "[]";
  /// The tables that have no rows.
  std::set<ObjectId> empty_tables;
  /// ReplayRules::unknown_loads
  std::optional<std::set<ObjectId>> unknown_loads;

  bool operator==(const FileMemory&) const = default;
};

/// Checkpoint::resume
struct Resume {
  /// Throws a Gap if it is of another source.
  [[nodiscard]] static Resume parse(const std::string& text, bool is_of_files, const DatabaseFacts& facts);
  [[nodiscard]] std::string text() const;
  /// Takes the places of a commit's cursor, and returns its version.
  std::uint64_t move_to(std::string_view cursor);

  std::uint32_t database_id = 0;
  std::uint32_t resetlogs_id = 0;
  std::uint64_t container_id = 0;
  std::vector<Place> places;
  /// ReplayRules::unread
  std::vector<Place> unread;
  std::optional<FileMemory> files;
};

}  // namespace tc::oracle
