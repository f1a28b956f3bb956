#include "clients/odbc/connection.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <simdutf.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <format>
#include <span>

#include "clients/odbc/block.h"
#include "clients/odbc/library.h"
#include "io/file_descriptor.h"
#include "model/error.h"

namespace tc::odbc {
namespace {

using Form = Block::Column::Form;

/// SQL_BLOB of IBM's.
constexpr SQLSMALLINT kIbmBlob = -98;
constexpr std::size_t kPieceBytes = std::size_t{1} << 18U;

[[noreturn]] void fail(const char* state, const char* message) {
  throw Failure({{.state = state, .message = message}});
}

std::u16string widen(std::string_view text) {
  if (text.contains('\0') || !simdutf::validate_utf8(text.data(), text.size()))
    fail("22021", "A name or setting has a NUL character or is not UTF-8");
  std::u16string wide(text.size(), 0);
  wide.resize(simdutf::convert_valid_utf8_to_utf16le(text.data(), text.size(), wide.data()));
  return wide;
}

/// Empty if it has half a surrogate pair.
std::string narrow(std::u16string_view wide) {
  std::string text(3 * wide.size(), 0);
  text.resize(simdutf::convert_utf16le_to_utf8(wide.data(), wide.size(), text.data()));
  return text;
}

SQLWCHAR* characters(char16_t* text) { return reinterpret_cast<SQLWCHAR*>(text); }

template <class Functions>
std::vector<Diagnostic> diagnostics_of(const Functions& library, const Handle<Functions>& handle) {
  std::vector<Diagnostic> found;
  for (SQLSMALLINT record = 1; record <= 100; ++record) {
    std::array<char16_t, 6> state{};
    std::array<char16_t, 2048> message{};
    SQLINTEGER number = 0;
    SQLSMALLINT length = 0;
    if (!SQL_SUCCEEDED(library.diagnostic(handle.type(), handle.get(), record, characters(state.data()),
                                          &number, characters(message.data()), message.size() - 1, &length)))
      break;
    std::string text = narrow(message.data());
    // Drops the likes of [unixODBC][FreeTDS][SQL Server].
    while (text.starts_with('[') && text.contains(']')) text.erase(0, text.find(']') + 1);
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
    text.erase(text.find_last_not_of(". ") + 1);
    found.push_back({.state = narrow(state.data()), .number = number, .message = std::move(text)});
  }
  return found;
}

/// A value with any of `special` goes in braces.
std::string connection_string(const Endpoint& endpoint, std::string_view special) {
  std::string text;
  for (const auto& [key, value] : endpoint.settings) {
    const bool is_plain = value.find_first_of(special) == std::string::npos;
    text += is_plain ? std::format("{}={};", key, value)
                     : std::format("{}={{{}}};", key, absl::StrReplaceAll(value, {{"}", "}}"}}));
  }
  return text;
}

std::string_view value_of(const Block& block, std::size_t column, std::size_t row, Form form) {
  if (column >= block.used_columns || block.columns[column].form != form)
    fail("07006", "A result lacks a column, or has one of another type than was expected");
  const Block::Column& of = block.columns[column];
  const std::int64_t length = of.lengths[row];
  if (length == SQL_NULL_DATA) return {};
  if (of.is_long) return of.whole;
  if (length < 0 || std::cmp_greater(length, of.width)) fail("01004", "A value is longer than its column");
  return {reinterpret_cast<const char*>(&of.values[row * of.stride()]), static_cast<std::size_t>(length)};
}

Form form_of(SQLSMALLINT type) {
  if (type == SQL_BINARY || type == SQL_VARBINARY || type == SQL_LONGVARBINARY || type == kIbmBlob)
    return Form::bytes;
  return type == SQL_REAL || type == SQL_FLOAT || type == SQL_DOUBLE ? Form::real : Form::text;
}

SQLSMALLINT c_type(Form form) {
  if (form == Form::real) return SQL_C_DOUBLE;
  return form == Form::bytes ? SQL_C_BINARY : SQL_C_WCHAR;
}

}  // namespace

Failure::Failure(std::vector<Diagnostic> diagnostics)
    : std::runtime_error(diagnostics.empty() ? "The driver gave no reason"
                                             : absl::StrJoin(diagnostics, "; ",
                                                             [](std::string* to, const Diagnostic& one) {
                                                               *to += one.message;
                                                             })),
      diagnostics_(std::move(diagnostics)) {}

std::size_t Row::size() const { return block_.used_columns; }

bool Row::is_null(std::size_t column) const {
  return column >= size() || block_.columns[column].lengths[index_] == SQL_NULL_DATA;
}

std::string Row::text(std::size_t column) const {
  const std::string_view bytes = value_of(block_, column, index_, Form::text);
  return narrow({reinterpret_cast<const char16_t*>(bytes.data()), bytes.size() / 2});
}

std::string_view Row::bytes(std::size_t column) const {
  return value_of(block_, column, index_, Form::bytes);
}

double Row::real(std::size_t column) const {
  double number = 0;
  const std::string_view bytes = value_of(block_, column, index_, Form::real);
  if (bytes.size() == sizeof number) std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

class Connection::Link {
 public:
  virtual ~Link() = default;

  virtual void query(std::string_view sql, std::chrono::seconds timeout, const RowVisitor& visit) = 0;
  virtual void set_attribute(std::int32_t name, std::uint64_t value) = 0;
  virtual void end_transaction(SQLSMALLINT outcome) = 0;
  [[nodiscard]] virtual std::string info(std::uint16_t name) = 0;
};

template <class Functions>
class Connection::LinkThrough final : public Link {
 public:
  LinkThrough(const Functions& library, const Endpoint& endpoint, std::stop_token stop)
      : library_(library), stop_(std::move(stop)), environment_(library) {
    if (stop_.stop_requested()) throw Stopped();
    library_.set_connection(connection_.get(), SQL_ATTR_LOGIN_TIMEOUT,
                            attribute(static_cast<SQLULEN>(endpoint.login_timeout.count())), 0);
    if (!SQL_SUCCEEDED(connect(endpoint))) {
      if (stop_.stop_requested()) throw Stopped();
      throw Failure(diagnostics_of(library_, connection_));
    }
    SQLULEN socket = 0;
    if (endpoint.socket_info && library_.info(connection_.get(), *endpoint.socket_info, &socket,
                                              sizeof socket, nullptr) == SQL_SUCCESS) {
      socket_.reset(::fcntl(static_cast<int>(socket), F_DUPFD_CLOEXEC, 0));
    }
  }
  ~LinkThrough() override { library_.disconnect(connection_.get()); }

  void query(std::string_view sql, std::chrono::seconds timeout, const RowVisitor& visit) override {
    std::u16string text = widen(sql);
    Buffers buffers = std::move(spare_);
    {
      const Statement statement(SQL_HANDLE_STMT, connection_);
      const std::stop_callback on_stop(stop_, [&] {
        if (::shutdown(socket_.get(), SHUT_RDWR) != 0) library_.cancel(statement.get());
      });
      // Else the driver takes braces for its own escapes.
      set(statement, SQL_ATTR_NOSCAN, attribute(SQL_NOSCAN_ON));
      set(statement, SQL_ATTR_QUERY_TIMEOUT, attribute(static_cast<SQLULEN>(timeout.count())));
      bool has_result = check(library_.execute(statement.get(), characters(text.data()), SQL_NTS), statement);
      do {
        if (has_result && !visit_result(statement, buffers, visit)) {
          // Else a driver may read all the rest, to throw it away.
          library_.cancel(statement.get());
          break;
        }
        has_result = check(library_.more_results(statement.get()), statement);
      } while (has_result);
    }
    spare_ = std::move(buffers);
  }

  void set_attribute(std::int32_t name, std::uint64_t value) override {
    check(library_.set_connection(connection_.get(), name, attribute(value), 0), connection_);
  }

  void end_transaction(SQLSMALLINT outcome) override {
    check(library_.end_transaction(SQL_HANDLE_DBC, connection_.get(), outcome), connection_);
  }

  [[nodiscard]] std::string info(std::uint16_t name) override {
    std::array<char16_t, 256> text{};
    check(library_.info(connection_.get(), name, text.data(), 2 * (text.size() - 1), nullptr), connection_);
    return narrow(text.data());
  }

 private:
  using Statement = Handle<Functions>;
  using Length = Functions::Length;

  static constexpr bool kIsIbm = std::is_same_v<Functions, IbmLibrary>;
  /// The most that a bound column takes. IBM's longer ones are read in pieces.
  static constexpr std::size_t kValueBytes = kIsIbm ? 32768 : 8000;

  struct Buffers {
    Block block;
    /// As the driver writes them.
    std::vector<std::array<Length, Block::kRows>> lengths;
    Functions::Size rows = 0;
  };

  SQLRETURN connect(const Endpoint& endpoint) {
    if (const auto& named = endpoint.named) {
      std::array texts{widen(named->source), widen(named->user), widen(named->password)};
      return library_.connect_named(connection_.get(), characters(texts[0].data()), SQL_NTS,
                                    characters(texts[1].data()), SQL_NTS, characters(texts[2].data()),
                                    SQL_NTS);
    }
    std::u16string text = widen(connection_string(endpoint, kIsIbm ? "" : ";{}= "));
    return library_.connect(connection_.get(), nullptr, characters(text.data()), SQL_NTS, nullptr, 0, nullptr,
                            SQL_DRIVER_NOPROMPT);
  }

  /// False at the end of the data.
  bool check(SQLRETURN result, const Handle<Functions>& handle) const {
    if (stop_.stop_requested()) throw Stopped();
    if (result == SQL_SUCCESS) return true;
    // An error that follows some rows can come as a mere notice, or with the end of the data.
    std::vector<Diagnostic> found = diagnostics_of(library_, handle);
    const bool has_error = std::ranges::any_of(found, [](const Diagnostic& one) {
      return !one.state.starts_with("00") && !one.state.starts_with("01") && !one.state.starts_with("02");
    });
    if (has_error || (result != SQL_SUCCESS_WITH_INFO && result != SQL_NO_DATA))
      throw Failure(std::move(found));
    return result != SQL_NO_DATA;
  }

  void set(const Statement& statement, SQLINTEGER name, SQLPOINTER value) const {
    check(library_.set_statement(statement.get(), name, value, 0), statement);
  }

  /// False if the result is only a count or a message.
  bool describe(const Statement& statement, Block& block) const {
    SQLSMALLINT count = 0;
    check(library_.count_columns(statement.get(), &count), statement);
    if (count <= 0) return false;
    check(library_.free_statement(statement.get(), SQL_UNBIND), statement);
    block.used_columns = static_cast<std::size_t>(count);
    block.columns.resize(std::max(block.columns.size(), block.used_columns));
    for (std::size_t index = 0; index < block.used_columns; ++index) {
      SQLSMALLINT type = 0;
      typename Functions::Size size = 0;
      check(library_.describe_column(statement.get(), static_cast<SQLUSMALLINT>(index + 1), nullptr, 0,
                                     nullptr, &type, &size, nullptr, nullptr),
            statement);
      Block::Column& column = block.columns[index];
      column.form = form_of(type);
      // The size of a number leaves out its sign and point. Zero stands for no limit.
      const std::size_t bytes = column.form == Form::bytes ? size : 2 * (std::size_t{size} + 2);
      const bool is_wide = size == 0 || bytes > kValueBytes;
      column.is_long = kIsIbm && is_wide && column.form == Form::bytes;
      column.width = column.form == Form::real ? sizeof(double) : is_wide ? kValueBytes : bytes;
    }
    return true;
  }

  void bind(const Statement& statement, Buffers& buffers, std::span<Block::Column> columns) const {
    // A row can be a megabyte wide.
    std::size_t row_bytes = 0;
    for (const Block::Column& column : columns) row_bytes += column.width;
    const std::size_t rows = std::clamp<std::size_t>(32 * kPieceBytes / row_bytes, 1, Block::kRows);
    buffers.lengths.resize(columns.size());
    for (std::size_t index = 0; index < columns.size(); ++index) {
      Block::Column& column = columns[index];
      column.values.resize(std::max(column.values.size(), rows * column.stride()));
      check(library_.bind_column(statement.get(), static_cast<SQLUSMALLINT>(index + 1), c_type(column.form),
                                 column.values.data(), static_cast<Length>(2 * column.stride()),
                                 buffers.lengths[index].data()),
            statement);
    }
    // Only now: at the start of a batch it makes Microsoft's driver open a cursor on the server.
    set(statement, SQL_ATTR_ROW_ARRAY_SIZE, attribute(rows));
    set(statement, SQL_ATTR_ROWS_FETCHED_PTR, &buffers.rows);
    set(statement, SQL_ATTR_ROW_STATUS_PTR, buffers.block.statuses.data());
  }

  /// Of the row that was fetched with no column bound.
  void get_value(const Statement& statement, SQLUSMALLINT number, Block::Column& column) const {
    const std::size_t size = column.is_long ? kPieceBytes : 2 * column.stride();
    column.values.resize(std::max(column.values.size(), size / 2));
    column.whole = std::string();
    // What is left of the value before each call, or SQL_NO_TOTAL.
    Length left = 0;
    while (check(library_.get_data(statement.get(), number, c_type(column.form), column.values.data(),
                                   static_cast<Length>(size), &left),
                 statement)) {
      column.lengths[0] = left;
      if (!column.is_long || left == SQL_NULL_DATA) return;
      const bool is_last = left >= 0 && std::cmp_less_equal(left, size);
      if (left > 0 && column.whole.empty()) column.whole.reserve(static_cast<std::size_t>(left));
      column.whole.append(reinterpret_cast<const char*>(column.values.data()),
                          is_last ? static_cast<std::size_t>(left) : size);
      if (is_last) return;
    }
    if (!column.whole.empty() && left != SQL_NO_TOTAL) fail("22026", "A value ends before its length");
    column.lengths[0] = 0;
  }

  /// False if the visitor has had enough.
  bool visit_result(const Statement& statement, Buffers& buffers, const RowVisitor& visit) const {
    Block& block = buffers.block;
    if (!describe(statement, block)) return true;
    const std::span columns(block.columns.data(), block.used_columns);
    if (std::ranges::any_of(columns, &Block::Column::is_long)) {
      while (check(library_.fetch(statement.get()), statement)) {
        SQLUSMALLINT number = 0;
        for (Block::Column& column : columns) get_value(statement, ++number, column);
        if (!visit(Row(block, 0))) return false;
      }
      return true;
    }
    bind(statement, buffers, columns);
    while (check(library_.fetch(statement.get()), statement)) {
      for (std::size_t index = 0; index < columns.size(); ++index)
        std::ranges::copy(buffers.lengths[index], columns[index].lengths.begin());
      for (std::size_t row = 0; row < buffers.rows; ++row) {
        if (block.statuses[row] == SQL_ROW_ERROR) throw Failure(diagnostics_of(library_, statement));
        if (!visit(Row(block, row))) return false;
      }
    }
    return true;
  }

  const Functions& library_;
  std::stop_token stop_;
  Handle<Functions> environment_;
  Handle<Functions> connection_{SQL_HANDLE_DBC, environment_};
  /// A duplicate, as the driver may close its own and another thread reuse the number.
  FileDescriptor socket_;
  /// Kept from query to query.
  Buffers spare_;
};

Connection::Connection(const Endpoint& endpoint, std::stop_token stop)
    : link_(std::make_unique<LinkThrough<Manager>>(manager(), endpoint, std::move(stop))) {}

Connection::Connection(const IbmLibrary& library, const Endpoint& endpoint)
    : link_(std::make_unique<LinkThrough<IbmLibrary>>(library, endpoint, std::stop_token())) {}

Connection::~Connection() = default;

void Connection::query(std::string_view sql, std::chrono::seconds timeout, const RowVisitor& visit) {
  link_->query(sql, timeout, visit);
}

void Connection::set_attribute(std::int32_t name, std::uint64_t value) { link_->set_attribute(name, value); }

void Connection::commit() { link_->end_transaction(SQL_COMMIT); }

void Connection::roll_back() { link_->end_transaction(SQL_ROLLBACK); }

std::string Connection::info(std::uint16_t name) { return link_->info(name); }

}  // namespace tc::odbc
