// What is asked of a connection, and what it answers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tc::oci {

/// Oracle's numbers for character sets.
constexpr std::uint16_t kAl32Utf8 = 873;
constexpr std::uint16_t kAl16Utf16 = 2000;

/// A call has failed. Whoever knows the server's codes makes an Error of it. `what()` is in the connection's
/// character set.
class Failure : public std::runtime_error {
 public:
  /// A value is longer than its Output.
  static constexpr std::int32_t kTruncated = 1406;
  /// A LOB is more than a cell can hold. No code of Oracle's.
  static constexpr std::int32_t kTooLarge = -1;

  Failure(std::int32_t code, const std::string& message) : std::runtime_error(message), code_(code) {}

  /// The number after ORA-. Zero if there is none.
  [[nodiscard]] std::int32_t code() const { return code_; }

 private:
  std::int32_t code_;
};

/// How a column is fetched. Numbers and dates come as Oracle stores them.
struct Output {
  enum class Form : std::uint8_t { text, bytes, number, date, long_text, long_bytes, clob, blob };

  Form form = Form::text;
  /// The most bytes of `text` and `bytes`.
  std::uint32_t width = 0;
  /// Of `text` and `clob`.
  bool is_national = false;
  /// What a `clob` is to come in.
  std::uint16_t lob_charset = 0;
};

struct Bind {
  /// With its colon.
  std::string_view name;
  std::variant<std::uint64_t, std::string> value;
};

struct Query {
  std::string sql;
  std::vector<Bind> binds;
  /// One for each column. None for a statement that gives no rows.
  std::vector<Output> outputs;
  /// The most that one fetch takes. Wide rows are taken in fewer.
  std::uint32_t batch_rows = 32;
};

/// Lasts for the call that it is given to. Nothing stands for NULL.
using Row = std::span<const std::optional<std::string_view>>;
using RowVisitor = std::function<void(Row)>;

}  // namespace tc::oci
