#pragma once

#include <string>

#include "sources/postgres/capture/catalog.h"

namespace tc::pgsource {

/// What decides a table's schema, and whether it can be captured.
struct TableRules {
  const Options& options;
  const pg::TypeCatalog& types;
  /// Ours, quoted.
  std::string role;
  /// The log carries stored generated columns.
  bool sends_generated = false;
  bool via_root = false;
  /// The server fails writes to a published table whose identity has a column that is not sent.
  bool identity_needs_generated = false;
  bool raw_text = false;
  /// The server prints a "char" as its byte, and does not check that this is UTF-8.
  bool raw_char = false;
  std::string case_rules;
  std::string encoding;
  /// As in Labels.
  Xid next_xid = 0;
  /// By enum, for the tables to share.
  mutable std::map<Oid, std::shared_ptr<const Labels>> labels;

  /// Fills in the schema, the leaves' fields and formulas, and the problem. All attributes must have been
  /// read.
  void describe(const Relation& root, ChosenTable& table) const;
};

}  // namespace tc::pgsource
