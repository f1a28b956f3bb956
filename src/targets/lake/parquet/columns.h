#pragma once

// A source's columns as a lake has them.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "targets/lake/options.h"

namespace tc::lake {

struct LakeColumn {
  /// What readers see, and what files have. They differ where Delta needs column mapping.
  std::string name;
  std::string stored_name;
  /// The table gives it. Zero for none.
  std::int32_t id = 0;
  /// Of the values, or of a list's elements. Never uuid, which a lake has as text.
  Kind kind = Kind::text;
  int precision = 0;
  int scale = 0;
  bool is_list = false;
  /// Iceberg finds a file's columns by their ids, and a list's elements have one too.
  bool goes_by_id = false;
  std::int32_t element_id = 0;
  bool is_required = false;
  /// Part of the source's key.
  bool is_key = false;
  /// Another engine's, which we can neither read nor write.
  bool is_foreign = false;

  bool operator==(const LakeColumn&) const = default;

  /// As Delta writes a primitive type, or "array<...>".
  [[nodiscard]] std::string type_text() const;
  [[nodiscard]] std::string element_text() const;
  /// The inverse of type_text(). Any other text makes the column foreign.
  void set_type(std::string_view text);
};

/// Whether Delta takes it only with column mapping.
[[nodiscard]] bool is_awkward(std::string_view name);

/// The columns that append mode adds, in their order.
enum class Meta : std::uint8_t { op, lsn, seq, commit_ts, txn };

/// The source's columns, then those of append mode, then a log's former columns, and then `_tc_rescued`,
/// which a table has only once it needs it.
class LakeSchema {
 public:
  /// `present` are the table's columns. Where a log has one with another type, ours is its successor,
  /// `name_2`.
  LakeSchema(SchemaPtr source, const Options& options, std::span<const LakeColumn> present = {});

  [[nodiscard]] const Schema& source() const { return *source_; }
  [[nodiscard]] const std::vector<LakeColumn>& columns() const { return columns_; }
  /// For a table to give them their ids.
  [[nodiscard]] std::span<LakeColumn> columns_to_bind() { return columns_; }
  [[nodiscard]] std::size_t meta(Meta column) const {
    return source_->columns.size() + static_cast<std::size_t>(column);
  }
  [[nodiscard]] std::size_t first_former() const { return is_log_ ? meta(Meta::txn) + 1 : rescued(); }
  [[nodiscard]] std::size_t rescued() const { return columns_.size() - 1; }
  /// The columns that tell rows apart: the key, or all of the source's.
  [[nodiscard]] const std::vector<std::size_t>& identity() const { return identity_; }
  [[nodiscard]] bool is_log() const { return is_log_; }

 private:
  void choose_names(const Options& options, std::span<const LakeColumn> present);

  SchemaPtr source_;
  std::vector<LakeColumn> columns_;
  std::vector<std::size_t> identity_;
  bool is_log_;
};

}  // namespace tc::lake
