// An ODBC connection that runs batches of SQL and streams their rows. All text is UTF-8.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tc::odbc {

struct Diagnostic {
  /// The SQLSTATE.
  std::string state;
  /// The server's or the driver's own.
  std::int32_t number = 0;
  std::string message;
};

/// A call has failed. Whoever knows the server's numbers makes an Error of it. `what()` has all messages.
class Failure : public std::runtime_error {
 public:
  explicit Failure(std::vector<Diagnostic> diagnostics);

  [[nodiscard]] const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }

 private:
  std::vector<Diagnostic> diagnostics_;
};

struct Endpoint {
  struct Named {
    std::string source;
    std::string user;
    std::string password;
  };

  /// Keys and values of the connection string. A value may hold any character but NUL, and for IBM's library,
  /// which has no way to quote it, a semicolon.
  std::vector<std::pair<std::string, std::string>> settings;
  /// In place of `settings`, a data source that the driver knows.
  std::optional<Named> named;
  std::chrono::seconds login_timeout{10};
  /// What SQLGetInfo gives the socket for, if the driver has that. A stop then need not wait for the server.
  std::optional<std::uint16_t> socket_info;
};

struct Block;
template <class HandleType, class LengthType>
struct Library;

/// Lasts for the call that it is given to. Through unixODBC, a value has at most 8000 bytes or 4000
/// characters.
class Row {
 public:
  Row(const Block& block, std::size_t index) : block_(block), index_(index) {}

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool is_null(std::size_t column) const;
  /// Of a column that is neither binary nor floating-point. Empty for null.
  [[nodiscard]] std::string text(std::size_t column) const;
  /// Of a binary column. Empty for null.
  [[nodiscard]] std::string_view bytes(std::size_t column) const;
  /// Of a floating-point column, whose text a driver would round. Zero for null.
  [[nodiscard]] double real(std::size_t column) const;

 private:
  const Block& block_;
  std::size_t index_;
};

/// Returns false to cancel the rest of the batch.
using RowVisitor = std::function<bool(const Row&)>;

/// For one thread at a time. Calls throw Failure, or Stopped once `stop` is triggered.
class Connection {
 public:
  /// Through unixODBC.
  Connection(const Endpoint& endpoint, std::stop_token stop);
  /// Through IBM's library, which must outlive it. That has a way of its own to stop a call.
  Connection(const Library<std::int32_t, std::int32_t>& library, const Endpoint& endpoint);
  ~Connection();

  /// Visits the rows of all results. `timeout` is the longest that the server may stay silent, and zero sets
  /// no limit. If the driver has several statements open at once, the visitor may make a query of its own.
  void query(std::string_view sql, std::chrono::seconds timeout, const RowVisitor& visit);
  void set_attribute(std::int32_t name, std::uint64_t value);
  /// Where autocommit is off.
  void commit();
  void roll_back();
  /// A text of SQLGetInfo.
  [[nodiscard]] std::string info(std::uint16_t name);

 private:
  class Link;
  template <class Functions>
  class LinkThrough;
  std::unique_ptr<Link> link_;
};

}  // namespace tc::odbc
