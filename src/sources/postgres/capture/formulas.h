#pragma once

// Has the source server evaluate generated columns over the values that its log gave. No table is read, so
// the result is that of the row as it was logged, whatever has become of it since.

#include <memory>
#include <stop_token>

#include "sources/postgres/capture/relations.h"
#include "sources/postgres/decode/completer.h"

namespace tc::pgsource {

/// For a generated attribute of a leaf, whose expression has been read.
[[nodiscard]] Formula make_formula(const Schema& schema, const Relation& leaf, const Attribute& generated);

/// An update keeps a stored value unless it sets an input, which the log does not tell. So this throws a
/// TableError if one of the leaf's first rows holds a value that the formula would not give. In a
/// transaction.
void require_fresh_values(pg::Connection& connection, const Schema& schema, const Relation& leaf,
                          const Formula& formula);

/// It connects when it is first needed. The references must outlive it.
[[nodiscard]] std::unique_ptr<Evaluator> make_evaluator(const pg::Endpoint& endpoint, const Charset& charset,
                                                        std::stop_token stop);

}  // namespace tc::pgsource
