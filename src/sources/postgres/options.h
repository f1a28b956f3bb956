#pragma once

#include <string>

#include "clients/postgres/connect.h"
#include "connector/source.h"
#include "connector/table_filter.h"

namespace tc::pgsource {

/// An observer reads the log beside the pipeline's owner, and changes nothing.
enum class Role : std::uint8_t { owner, observer };

struct Options {
  std::string pipeline;
  pg::Endpoint endpoint;
  TableFilter tables;
  /// The user's own publication, which is never altered. Empty to have one made.
  std::string publication;
  /// For a target that cannot compute generated columns. Those that the log does not carry are then among
  /// Schema::columns, with values that the source server works out.
  bool evaluates_generated = false;
  /// For a target that keeps history. Changes then come even if their table needs a new copy, with the values
  /// of its former columns.
  bool keeps_history = false;
  /// Null if no column is.
  IsMasked is_masked;

  [[nodiscard]] bool owns_publication() const { return publication.empty(); }
  [[nodiscard]] std::string own_publication() const { return "twincommit_" + pipeline; }
  [[nodiscard]] std::string publication_name() const {
    return owns_publication() ? own_publication() : publication;
  }
};

}  // namespace tc::pgsource
