// Stands in for the CLI and the contexts of libdb2, and passes statements to server.py on loopback. It shares
// no declaration with the product, so the numbers here are a second copy of IBM's.

#include <algorithm>
#include <bit>
#include <codecvt>
#include <cstring>
#include <locale>
#include <map>
#include <mutex>

#include "state.h"

namespace db2_stand_in {
namespace {

using Result = std::int16_t;
constexpr Result kSuccess = 0;
constexpr Result kSuccessWithInfo = 1;
constexpr Result kNoData = 100;
constexpr Result kError = -1;
constexpr std::int32_t kNull = -1;
constexpr std::int32_t kEndsWithNul = -3;
constexpr std::int32_t kNoTotal = -4;
constexpr std::int16_t kAsBinary = -2;
constexpr std::int16_t kAsWide = -8;
constexpr std::int16_t kAsDouble = 8;

struct Statement : Handle {
  static constexpr std::int16_t kType = 3;

  struct Column {
    std::int16_t type = 0;
    std::uint32_t size = 0;
    std::int16_t bound_as = 0;
    char* values = nullptr;
    std::int32_t width = 0;
    std::int32_t* lengths = nullptr;
  };

  [[nodiscard]] Connection& connection() const { return static_cast<Connection&>(*parent); }
  [[nodiscard]] Column& column(std::uint16_t number) {
    expect(number >= 1 && number <= columns.size(), "a column is one of the result's");
    return columns[number - 1];
  }

  std::vector<Column> columns;
  std::size_t array_size = 1;
  std::uint32_t* rows_fetched = nullptr;
  std::uint16_t* statuses = nullptr;
  /// For SQLGetData: the row, the column that is being read, and how much of it has been.
  Message row;
  std::uint16_t column_read = 0;
  std::optional<std::size_t> bytes_read;
};

struct Handles {
  std::mutex mutex;
  std::map<std::int32_t, std::unique_ptr<Handle>> live;
  std::int32_t last = 65536;
};

/// Never destroyed, as threads may outlive `main`.
Handles& handles() {
  static auto* const all = new Handles;
  return *all;
}

std::atomic<bool> is_manual = false;
thread_local Context* attached = nullptr;

template <class Kind>
Kind& as(std::int32_t number, std::int16_t type = Kind::kType) {
  const std::scoped_lock lock(handles().mutex);
  const auto found = handles().live.find(number);
  expect(found != handles().live.end() && found->second->type == type,
         "a handle is allocated, and of its type");
  expect(found->second->context == &current_context(), "a handle is used in the context that made it");
  return static_cast<Kind&>(*found->second);
}

/// Turns a ServerError of `call` into a result.
template <class Kind, class Call>
Result reporting(std::int32_t number, Call call) {
  Kind& handle = as<Kind>(number);
  handle.last.reset();
  try {
    return call(handle);
  } catch (const ServerError& error) {
    handle.last = error;
    return kError;
  }
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
using Converter = std::wstring_convert<std::codecvt_utf8_utf16<char16_t>, char16_t>;

std::string narrow(const char16_t* text, std::int32_t length) {
  expect(length == kEndsWithNul, "text ends with a NUL");
  return Converter().to_bytes(text);
}

std::u16string wide(const std::string& text) { return Converter().from_bytes(text); }
#pragma GCC diagnostic pop

/// Returns the whole length in bytes.
std::int32_t put_text(const std::string& text, void* to, std::int32_t bytes) {
  const std::u16string whole = wide(text);
  const std::u16string part = whole.substr(0, static_cast<std::size_t>(bytes / 2 - 1));
  std::memcpy(to, part.c_str(), 2 * (part.size() + 1));
  return static_cast<std::int32_t>(2 * whole.size());
}

/// As much as fits. Returns the whole length.
std::int32_t put_value(const Statement::Column& column, std::int16_t as_type, std::string_view value,
                       char* to, std::int32_t bytes) {
  const bool is_binary = column.type == -2 || column.type == -3 || column.type == -98;
  const bool is_real = column.type == 7 || column.type == 8;
  expect(as_type == (is_binary ? kAsBinary : is_real ? kAsDouble : kAsWide), "the client converts no value");
  if (as_type == kAsWide) return put_text(std::string(value), to, bytes);
  std::memcpy(to, value.data(), std::min(value.size(), static_cast<std::size_t>(bytes)));
  return static_cast<std::int32_t>(value.size());
}

Result log_in(Connection& connection, int port, const std::string& settings) {
  expect(connection.login_seconds > 0, "no login waits without limit");
  // As in the real client.
  connection.receive_seconds = 0;
  expect(connection.context->connection == nullptr, "a context has one connection");
  const auto broken = [](const char* function) {
    return ServerError{
        .code = -30081,
        .text = std::string("08001SQL30081N  A communication error has been detected: ") + function};
  };
  auto link = std::make_shared<stand_in::Link>(
      static_cast<std::uint16_t>(port),
      stand_in::LinkErrors{.refused = broken("connect"),
                           .dead = {.code = -99999, .text = "08003CLI0106E  Connection is closed"},
                           .lost = broken("recv"),
                           .timed_out = broken("selectForRecvTimeout"),
                           .interrupted = {.code = -952, .text = "57014SQL0952N  Processing was cancelled"}});
  const Message answer = link->ask({"login", settings}, connection.login_seconds * 1000);
  connection.product = answer.at(0).value_or("");
  connection.release = answer.at(1).value_or("");
  connection.log_path = answer.at(2).value_or("");
  connection.context->connection = &connection;
  connection.context->link = connection.link = std::move(link);
  return kSuccess;
}

std::uintptr_t number_of(void* attribute) { return std::bit_cast<std::uintptr_t>(attribute); }

}  // namespace

Context& current_context() {
  expect(attached != nullptr, "a thread is attached to a context for every call");
  return *attached;
}

void set_status(void* sqlca, std::int32_t code, std::string tokens) {
  auto* const bytes = static_cast<char*>(sqlca);
  std::ranges::replace(tokens, '|', '\xFF');
  const auto length = static_cast<std::int16_t>(std::min<std::size_t>(tokens.size(), 70));
  std::memset(bytes, ' ', 136);
  std::memcpy(bytes + 12, &code, sizeof code);
  std::memcpy(bytes + 16, &length, sizeof length);
  std::copy_n(tokens.begin(), length, bytes + 18);
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

int sqleSetTypeCtx(std::int32_t options) {
  is_manual = options == 1;
  return 0;
}

int sqleBeginCtx(void** context, std::int32_t options, void* reserved, void* sqlca) {
  expect(is_manual && options == 1 && reserved == nullptr, "contexts are manual, and made unattached");
  *context = new Context;
  set_status(sqlca, 0);
  return 0;
}

int sqleEndCtx(void** context, std::int32_t options, void* reserved, void* sqlca) {
  const std::unique_ptr<Context> ended(static_cast<Context*>(*context));
  expect(options == 1 && reserved == nullptr && !ended->is_attached && ended->connection == nullptr,
         "a context is disconnected and detached before it ends");
  set_status(sqlca, 0);
  return 0;
}

int sqleAttachToCtx(void* context, void* reserved, void* sqlca) {
  expect(attached == nullptr && reserved == nullptr, "a thread has one context at a time");
  attached = static_cast<Context*>(context);
  expect(!attached->is_attached.exchange(true), "a context has one thread at a time");
  set_status(sqlca, 0);
  return 0;
}

int sqleDetachFromCtx(void* context, void* reserved, void* sqlca) {
  expect(context == &current_context() && reserved == nullptr, "a thread leaves its own context");
  std::exchange(attached, nullptr)->is_attached = false;
  set_status(sqlca, 0);
  return 0;
}

int sqleInterruptCtx(void* context, void* reserved, void* sqlca) {
  const std::shared_ptr<stand_in::Link> link = static_cast<Context*>(context)->link;
  expect(link != nullptr && reserved == nullptr, "an interrupt needs a connection");
  link->interrupt();
  set_status(sqlca, 0);
  return 0;
}

Result SQLAllocHandle(std::int16_t type, std::int32_t parent, std::int32_t* number) {
  std::unique_ptr<Handle> made;
  if (type == Environment::kType) {
    made = std::make_unique<Environment>();
  } else if (type == Connection::kType) {
    made = std::make_unique<Connection>();
    made->parent = &as<Environment>(parent);
    expect(as<Environment>(parent).has_version, "the ODBC version is set first");
  } else {
    expect(type == Statement::kType, "the type of handle is known");
    made = std::make_unique<Statement>();
    made->parent = &as<Connection>(parent);
  }
  made->type = type;
  made->context = &current_context();
  const std::scoped_lock lock(handles().mutex);
  *number = ++handles().last;
  handles().live[*number] = std::move(made);
  return kSuccess;
}

Result SQLFreeHandle(std::int16_t type, std::int32_t number) {
  const Handle& freed = as<Handle>(number, type);
  expect(&freed != current_context().connection, "a connection is ended before it is freed");
  if (type == Statement::kType) {
    reporting<Statement>(number, [&](const Statement& statement) {
      if (!statement.columns.empty())
        std::ignore = statement.connection().ask({"close", std::to_string(number)});
      return kSuccess;
    });
  }
  const std::scoped_lock lock(handles().mutex);
  for (const auto& [key, other] : handles().live) expect(other->parent != &freed, "a parent is freed last");
  handles().live.erase(number);
  return kSuccess;
}

Result SQLSetEnvAttr(std::int32_t number, std::int32_t name, void* value, std::int32_t /*length*/) {
  expect(name == 200 && number_of(value) == 3, "the attribute of the environment is known");
  as<Environment>(number).has_version = true;
  return kSuccess;
}

Result SQLSetConnectAttrW(std::int32_t number, std::int32_t name, void* value, std::int32_t /*length*/) {
  auto& connection = as<Connection>(number);
  expect(name == 102 || name == 103 || name == 2547, "the attribute of the connection is known");
  if (name == 102) connection.commits_by_itself = value != nullptr;
  if (name == 103) connection.login_seconds = static_cast<std::uint32_t>(number_of(value));
  if (name == 2547) connection.receive_seconds = static_cast<std::uint32_t>(number_of(value));
  return kSuccess;
}

Result SQLSetStmtAttrW(std::int32_t number, std::int32_t name, void* value, std::int32_t /*length*/) {
  auto& statement = as<Statement>(number);
  expect((name == 0 && value == nullptr) || name == 2 || (name >= 25 && name <= 27),
         "the attribute of the statement is known");
  if (name == 25) statement.statuses = static_cast<std::uint16_t*>(value);
  if (name == 26) statement.rows_fetched = static_cast<std::uint32_t*>(value);
  if (name == 27) statement.array_size = number_of(value);
  return kSuccess;
}

Result SQLDriverConnectW(std::int32_t number, void* /*window*/, const char16_t* text, std::int16_t length,
                         char16_t* /*out*/, std::int16_t /*size*/, std::int16_t* /*out_length*/,
                         std::uint16_t prompt) {
  const std::string settings = narrow(text, length);
  constexpr std::string_view kAddress = "HOSTNAME=127.0.0.1;PORT=";
  expect(prompt == 0 && settings.contains(kAddress), "no one is asked, and the server is on loopback");
  return reporting<Connection>(number, [&](Connection& connection) {
    return log_in(connection, std::stoi(settings.substr(settings.find(kAddress) + kAddress.size())),
                  settings);
  });
}

/// The aliases that are catalogued are P and a port.
Result SQLConnectW(std::int32_t number, const char16_t* name, std::int16_t name_length, const char16_t* user,
                   std::int16_t user_length, const char16_t* password, std::int16_t password_length) {
  return reporting<Connection>(number, [&](Connection& connection) {
    const std::string alias = narrow(name, name_length);
    if (!alias.starts_with('P'))
      throw ServerError{.code = -1013, .text = "42705SQL1013N  The database alias name could not be found"};
    return log_in(connection, std::stoi(alias.substr(1)),
                  "DSN=" + alias + ";UID=" + narrow(user, user_length) +
                      ";PWD=" + narrow(password, password_length) + ";");
  });
}

Result SQLDisconnect(std::int32_t number) {
  auto& connection = as<Connection>(number);
  expect(connection.link && !connection.has_run_sql && !connection.has_read_log,
         "a transaction is ended before its connection");
  connection.context->connection = nullptr;
  connection.context->link = connection.link = nullptr;
  return kSuccess;
}

Result SQLGetInfoW(std::int32_t number, std::uint16_t name, void* value, std::int16_t bytes,
                   std::int16_t* /*length*/) {
  const auto& connection = as<Connection>(number);
  expect(connection.link && (name == 17 || name == 18), "the information is known");
  put_text(name == 17 ? connection.product : connection.release, value, bytes);
  return kSuccess;
}

Result SQLEndTran(std::int16_t type, std::int32_t number, std::int16_t outcome) {
  expect(type == Connection::kType && (outcome == 0 || outcome == 1), "a connection commits or rolls back");
  return reporting<Connection>(number, [&](Connection& connection) {
    connection.has_read_log = false;
    if (std::exchange(connection.has_run_sql, false))
      std::ignore = connection.ask({outcome == 0 ? "commit" : "rollback"});
    return kSuccess;
  });
}

Result SQLExecDirectW(std::int32_t number, const char16_t* sql, std::int32_t length) {
  return reporting<Statement>(number, [&](Statement& statement) {
    statement.connection().has_run_sql = true;
    const Message shape =
        statement.connection().ask({"execute", std::to_string(number), narrow(sql, length)});
    for (std::size_t at = 0; at < shape.size(); at += 2) {
      statement.columns.push_back(
          {.type = static_cast<std::int16_t>(std::stoi(shape[at].value_or(""))),
           .size = static_cast<std::uint32_t>(std::stol(shape[at + 1].value_or("")))});
    }
    return kSuccess;
  });
}

Result SQLNumResultCols(std::int32_t number, std::int16_t* count) {
  *count = static_cast<std::int16_t>(as<Statement>(number).columns.size());
  return kSuccess;
}

Result SQLDescribeColW(std::int32_t number, std::uint16_t column, char16_t* /*name*/, std::int16_t /*bytes*/,
                       std::int16_t* /*length*/, std::int16_t* type, std::uint32_t* size,
                       std::int16_t* /*scale*/, std::int16_t* /*is_nullable*/) {
  *type = as<Statement>(number).column(column).type;
  *size = as<Statement>(number).column(column).size;
  return kSuccess;
}

Result SQLFreeStmt(std::int32_t number, std::uint16_t what) {
  expect(what == 2, "SQLFreeStmt only unbinds");
  for (Statement::Column& column : as<Statement>(number).columns) column.values = nullptr;
  return kSuccess;
}

Result SQLBindCol(std::int32_t number, std::uint16_t at, std::int16_t type, void* values, std::int32_t bytes,
                  std::int32_t* lengths) {
  Statement::Column& column = as<Statement>(number).column(at);
  column.bound_as = type;
  column.values = static_cast<char*>(values);
  column.width = type == kAsDouble ? 8 : bytes;
  column.lengths = lengths;
  return kSuccess;
}

Result SQLFetch(std::int32_t number) {
  return reporting<Statement>(number, [&](Statement& statement) {
    const std::size_t width = statement.columns.size();
    expect(width > 0, "a fetch needs a result");
    statement.row =
        statement.connection().ask({"fetch", std::to_string(number), std::to_string(statement.array_size)});
    statement.column_read = 0;
    const std::size_t rows = statement.row.size() / width;
    for (std::size_t at = 0; at < statement.row.size(); ++at) {
      const Statement::Column& column = statement.columns[at % width];
      if (column.values == nullptr) continue;
      const std::optional<std::string>& value = statement.row[at];
      char* const to = column.values + at / width * static_cast<std::size_t>(column.width);
      column.lengths[at / width] =
          value ? put_value(column, column.bound_as, *value, to, column.width) : kNull;
    }
    if (statement.rows_fetched != nullptr) *statement.rows_fetched = static_cast<std::uint32_t>(rows);
    if (statement.statuses != nullptr) std::fill_n(statement.statuses, rows, 0);
    return rows == 0 ? kNoData : kSuccess;
  });
}

Result SQLGetData(std::int32_t number, std::uint16_t at, std::int16_t type, void* to, std::int32_t bytes,
                  std::int32_t* length) {
  return reporting<Statement>(number, [&](Statement& statement) {
    const Statement::Column& column = statement.column(at);
    expect(statement.array_size == 1 && column.values == nullptr && at >= statement.column_read,
           "SQLGetData reads the unbound columns of one row, in order");
    if (std::exchange(statement.column_read, at) != at) statement.bytes_read = 0;
    if (!statement.bytes_read) return kNoData;
    const std::size_t start = *std::exchange(statement.bytes_read, std::nullopt);
    const std::optional<std::string>& value = statement.row.at(at - 1);
    *length =
        value ? put_value(column, type, std::string_view(*value).substr(start), static_cast<char*>(to), bytes)
              : kNull;
    if (*length <= bytes) return kSuccess;
    statement.bytes_read = start + static_cast<std::size_t>(bytes);
    // A value that is streamed has no known length.
    if (value.value_or("").size() % 2 == 1) *length = kNoTotal;
    statement.last = {.code = -99999, .text = "01004CLI0002W  Data truncated"};
    return kSuccessWithInfo;
  });
}

Result SQLMoreResults(std::int32_t number) {
  as<Statement>(number).last.reset();
  return kNoData;
}

Result SQLCancel(std::int32_t /*number*/) {
  expect(false, "a call is stopped through its context");
  return kError;
}

Result SQLGetDiagRecW(std::int16_t type, std::int32_t number, std::int16_t record, char16_t* state,
                      std::int32_t* code, char16_t* message, std::int16_t characters,
                      std::int16_t* /*length*/) {
  const std::optional<ServerError>& last = as<Handle>(number, type).last;
  if (record > 1 || !last) return kNoData;
  *code = last->code;
  put_text(last->text.substr(0, 5), state, 12);
  put_text("[IBM][CLI Driver] " + last->text.substr(5) + ".  SQLSTATE=" + last->text.substr(0, 5) + '\n',
           message, 2 * characters);
  return kSuccess;
}
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace db2_stand_in
