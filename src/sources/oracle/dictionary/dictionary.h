// The rows of Oracle's own tables that describe the users' tables. One list of fields serves the dictionary
// file, the queries, and the changes that the redo makes to these rows.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sources/oracle/decode/address.h"

namespace tc::oracle {

/// CDEF$.TYPE#
inline constexpr std::int64_t kPrimaryKey = 2;

enum class Sys : std::uint8_t {
  user,
  obj,
  tab,
  col,
  cdef,
  ccol,
  tabpart,
  tabcompart,
  tabsubpart,
  lob,
  lobfrag,
  lobcomppart,
  ts,
  ecol,
};
constexpr std::size_t kSysTables = 14;

struct SysField {
  /// In SYS.
  std::string_view column;
  /// In a dictionary file.
  std::string_view key;
};

struct SysTable {
  std::string_view name;
  std::string_view key;
  /// NUMBER columns. Rows are found by the first.
  std::vector<SysField> numbers;
  /// NAME, or the BLOB of ECOL$. Empty if there is none.
  SysField bytes;

  [[nodiscard]] static const SysTable& of(Sys table);
};

/// The indexes of the `numbers` of each table.
namespace field {
namespace user {
enum : std::uint8_t { id, spare1 };
}
namespace obj {
enum : std::uint8_t { id, data_object, owner, type, flags };
}
namespace tab {
enum : std::uint8_t { object, data_object, ts, cluster_columns, flags, property, blocks };
}
namespace col {
enum : std::uint8_t {
  object,
  number,
  segment_number,
  internal_number,
  type,
  length,
  precision,
  scale,
  charset_form,
  charset,
  not_null,
  property
};
}
namespace cdef {
enum : std::uint8_t { object, id, type, enabled, defer };
}
namespace ccol {
enum : std::uint8_t { object, constraint, internal_number, position };
}
/// Of TABPART$, TABCOMPART$ and TABSUBPART$.
namespace part {
enum : std::uint8_t { parent, object, data_object };
}
namespace lob {
enum : std::uint8_t { object, internal_number, lob_object, flags };
}
/// Of LOBFRAG$ and LOBCOMPPART$.
namespace lobpart {
enum : std::uint8_t { parent, object };
}
namespace ts {
enum : std::uint8_t { id, flags };
}
namespace ecol {
enum : std::uint8_t { object, column, guard };
}
}  // namespace field

struct SysRow {
  /// For NULL, and for a field that a dictionary file lacks.
  static constexpr std::int64_t kNull = INT64_MIN;

  RowAddress address;
  /// Modulo 2^64.
  std::vector<std::int64_t> numbers;
  /// A name is in UTF-8. The BLOB is empty if it is not known.
  std::string bytes;

  bool operator==(const SysRow&) const = default;
  /// NULL is 0.
  [[nodiscard]] std::int64_t operator[](std::size_t field) const {
    return numbers[field] == kNull ? 0 : numbers[field];
  }
};

/// What holds for the whole database, or for the pluggable one.
struct DatabaseFacts {
  /// Of the logs' headers. Zero if not known.
  std::uint32_t database_id = 0;
  std::uint32_t resetlogs_id = 0;
  /// Zero without containers.
  std::uint16_t container = 0;
  /// Tells a pluggable database from another that has taken its number.
  std::uint64_t container_id = 0;
  std::uint16_t charset = 0;
  /// DBTIMEZONE
  std::string zone;
  /// Of the host's clock from UTC, now.
  std::int32_t host_offset_seconds = 0;
  /// Supplemental logging for all tables.
  bool logs_keys = false;
  bool logs_all_columns = false;
};

class Dictionary {
 public:
  DatabaseFacts facts;
  /// The rows were read as of this.
  Scn scn = 0;
  /// Then no table can be copied.
  bool is_from_file = false;

  /// Replaces the row at its address.
  void put(Sys table, SysRow row);
  void erase(Sys table, RowAddress address);
  /// The pointers last until the next change.
  [[nodiscard]] const SysRow* at(Sys table, RowAddress address) const;
  /// The rows with that first number.
  [[nodiscard]] std::vector<const SysRow*> find(Sys table, std::int64_t first) const;
  [[nodiscard]] const SysRow* find_one(Sys table, std::int64_t first) const;
  [[nodiscard]] std::vector<const SysRow*> all(Sys table) const;

 private:
  struct Rows {
    absl::btree_map<std::pair<std::int64_t, RowAddress>, SysRow> by_first;
    absl::btree_map<RowAddress, std::int64_t> firsts;
  };
  std::array<Rows, kSysTables> tables_;
};

}  // namespace tc::oracle
