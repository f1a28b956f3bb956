#pragma once

#include <cstdint>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "clients/postgres/sql.h"
#include "model/error.h"

struct pg_result;

namespace tc::pg {

/// An error that the server reported.
class ServerError : public Error {
 public:
  ServerError(ErrorKind kind, const std::string& cause, std::string fix, std::string sqlstate)
      : Error(kind, cause, std::move(fix)), sqlstate_(std::move(sqlstate)) {}

  [[nodiscard]] const std::string& sqlstate() const { return sqlstate_; }

 private:
  std::string sqlstate_;
};

namespace sqlstate {
constexpr std::string_view kInsufficientPrivilege = "42501";
constexpr std::string_view kInvalidSchemaName = "3F000";
constexpr std::string_view kLockNotAvailable = "55P03";
constexpr std::string_view kObjectInUse = "55006";
constexpr std::string_view kQueryCanceled = "57014";
constexpr std::string_view kUndefinedFunction = "42883";
constexpr std::string_view kUntranslatableCharacter = "22P05";
constexpr std::string_view kUndefinedTable = "42P01";
}  // namespace sqlstate

/// Whether a statement carries or reads users' rows. The server's messages about those can quote a value.
enum class Rows : std::uint8_t { none, users };

/// A hash, by which to tell within one process whether something has changed.
using Digest = std::uint64_t;
[[nodiscard]] Digest mixed(Digest digest, std::string_view more);
[[nodiscard]] Digest mixed(Digest digest, Digest more);

/// One row of a Result, in text form, by column name. Null reads as empty, zero or false.
class Tuple {
 public:
  Tuple(const pg_result* result, int row) : result_(result), row_(row) {}

  [[nodiscard]] bool is_null(const char* column) const;
  [[nodiscard]] std::string text(const char* column) const;
  [[nodiscard]] std::int64_t number(const char* column) const;
  [[nodiscard]] Oid oid(const char* column) const { return static_cast<Oid>(number(column)); }
  [[nodiscard]] bool flag(const char* column) const { return text(column) == "t"; }
  /// Reads a one-dimensional array of numbers, or an int2vector.
  [[nodiscard]] std::vector<Oid> numbers(const char* column) const;
  /// Of all other columns.
  [[nodiscard]] Digest digest(std::string_view left_out = {}) const;

 private:
  [[nodiscard]] int index(const char* column) const;

  const pg_result* result_;
  int row_;
};

class Result {
 public:
  explicit Result(pg_result* result);

  [[nodiscard]] bool failed() const;
  /// Throws if the statement failed. `side` is "source" or "target".
  void check(std::string_view side, Rows rows) const;

  [[nodiscard]] int size() const;
  [[nodiscard]] bool empty() const { return size() == 0; }
  /// These point into the result.
  [[nodiscard]] Tuple front() const { return {result_.get(), 0}; }
  [[nodiscard]] auto tuples() const {
    return std::views::iota(0, size()) |
           std::views::transform([result = result_.get()](int row) { return Tuple(result, row); });
  }
  /// The number of rows that the statement changed.
  [[nodiscard]] std::int64_t affected() const;

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

/// Whether an error with this code may pass by itself.
[[nodiscard]] bool is_transient(std::string_view sqlstate);
/// A message of libpq's on one line.
[[nodiscard]] std::string one_line(std::string_view message);
[[nodiscard]] Error connection_lost(std::string_view side, std::string_view message);

}  // namespace tc::pg
