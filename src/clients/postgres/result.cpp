#include "clients/postgres/result.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <libpq-fe.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <format>
#include <stdexcept>

namespace tc::pg {
namespace {

bool is_one_of(std::string_view sqlstate, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return sqlstate.starts_with(prefix); });
}

/// These messages name only objects and limits. Input functions and triggers use many other codes.
bool never_quotes_values(std::string_view sqlstate) {
  return is_one_of(sqlstate, {"08", "23", "25", "28", "2B", "40", "53", "55", "57", "58", "22001", "42501",
                              "42703", "42883"});
}

std::string_view condition(std::string_view sqlstate) {
  if (sqlstate == sqlstate::kUntranslatableCharacter) return "a character that one side's encoding lacks";
  if (sqlstate.starts_with("22")) return "a value that does not fit its type";
  if (is_one_of(sqlstate, {sqlstate::kUndefinedTable, "42704"}))
    return "a missing object, such as one that a value names";
  return "an error";
}

std::int64_t to_number(std::string_view text) {
  std::int64_t number = 0;
  if (!text.empty() && !absl::SimpleAtoi(text, &number)) throw std::logic_error("a result is not a number");
  return number;
}

std::string_view field(const PGresult* result, int code) {
  const char* value = PQresultErrorField(result, code);
  return value != nullptr ? value : "";
}

}  // namespace

Digest mixed(Digest digest, std::string_view more) {
  return XXH3_64bits_withSeed(more.data(), more.size(), digest);
}

Digest mixed(Digest digest, Digest more) { return XXH3_64bits_withSeed(&more, sizeof more, digest); }

Digest Tuple::digest(std::string_view left_out) const {
  Digest digest = 0;
  for (int at = 0; at < PQnfields(result_); ++at) {
    if (PQfname(result_, at) != left_out) digest = mixed(digest, PQgetvalue(result_, row_, at));
  }
  return digest;
}

int Tuple::index(const char* column) const {
  // PQfnumber would allocate, to fold the name's case.
  const int count = row_ < PQntuples(result_) ? PQnfields(result_) : 0;
  for (int at = 0; at < count; ++at) {
    if (std::strcmp(PQfname(result_, at), column) == 0) return at;
  }
  throw std::logic_error(std::format("a result lacks {}", column));
}

bool Tuple::is_null(const char* column) const { return PQgetisnull(result_, row_, index(column)) != 0; }

std::string Tuple::text(const char* column) const { return PQgetvalue(result_, row_, index(column)); }

std::int64_t Tuple::number(const char* column) const { return to_number(text(column)); }

std::vector<Oid> Tuple::numbers(const char* column) const {
  std::vector<Oid> values;
  for (const std::string_view part :
       absl::StrSplit(text(column), absl::ByAnyChar("{}, "), absl::SkipEmpty())) {
    values.push_back(static_cast<Oid>(to_number(part)));
  }
  return values;
}

Result::Result(pg_result* result) : result_(result, PQclear) {}

bool Result::failed() const {
  const ExecStatusType status = PQresultStatus(result_.get());
  return status == PGRES_FATAL_ERROR || status == PGRES_PIPELINE_ABORTED;
}

void Result::check(std::string_view side, Rows rows) const {
  if (!failed()) return;
  const std::string code(field(result_.get(), PG_DIAG_SQLSTATE));
  if (code.empty()) throw connection_lost(side, PQresultErrorMessage(result_.get()));

  const bool transient = is_transient(code) || field(result_.get(), PG_DIAG_SEVERITY_NONLOCALIZED) != "ERROR";
  const ErrorKind kind = transient ? ErrorKind::transient : ErrorKind::needs_operator;
  if (rows == Rows::users && !never_quotes_values(code)) {
    throw ServerError(kind,
                      std::format("The {} reported {} (SQLSTATE {}), in words that may quote a row.", side,
                                  condition(code), code),
                      std::format("Read the message in the {} server's log, and mend what it names.", side),
                      code);
  }
  std::string fix = std::format("Mend this in the {} database.", side);
  if (transient) fix = std::format("If this goes on, look at the {} server's log.", side);
  if (code == sqlstate::kInsufficientPrivilege)
    fix = "Grant that right. `twincommit check` lists what is missing.";
  if (field(result_.get(), PG_DIAG_MESSAGE_HINT).contains("max_locks_per_transaction"))
    fix = std::format("Raise max_locks_per_transaction on the {} server, and restart it.", side);
  throw ServerError(kind,
                    std::format("The {} reported: {} (SQLSTATE {}).", side,
                                one_line(field(result_.get(), PG_DIAG_MESSAGE_PRIMARY)), code),
                    fix, code);
}

int Result::size() const { return PQntuples(result_.get()); }

std::int64_t Result::affected() const { return to_number(PQcmdTuples(result_.get())); }

bool is_transient(std::string_view sqlstate) {
  // 25006 is a write to a standby, as happens for a moment in a failover.
  return is_one_of(sqlstate,
                   {"08", "40", "53", "57", "25006", sqlstate::kObjectInUse, sqlstate::kLockNotAvailable});
}

std::string one_line(std::string_view message) {
  const std::string hinted = absl::StrReplaceAll(message, {{"\n\tIs ", ". Is "}});
  return absl::StrJoin(absl::StrSplit(hinted, absl::ByAnyChar("\n\t "), absl::SkipEmpty()), " ");
}

Error connection_lost(std::string_view side, std::string_view message) {
  return {ErrorKind::transient, std::format("The connection to the {} was lost: {}", side, one_line(message)),
          std::format("If this goes on, check the {} server and the network.", side)};
}

}  // namespace tc::pg
