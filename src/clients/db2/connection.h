// A connection to Db2 in a context of its own. db2ReadLog takes no handle, and acts on the connection of the
// context that the calling thread is attached to.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "clients/db2/library.h"
#include "clients/odbc/connection.h"

namespace tc::ibm {

/// For one thread at a time, which can be another for each call. Calls throw odbc::Failure, or Stopped once
/// `stop` is triggered. Nothing is committed but by `commit`.
class Connection {
 public:
  /// `timeout` is the longest that the server may stay silent.
  Connection(const Library& library, const odbc::Endpoint& endpoint, std::chrono::seconds timeout,
             std::stop_token stop);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// The visitor may make queries on this connection, and on no other.
  void query(std::string_view sql, const odbc::RowVisitor& visit);
  void commit();
  void roll_back();
  /// Such as DB2/LINUXX8664.
  [[nodiscard]] std::string product();
  /// Such as 11.05.0900.
  [[nodiscard]] std::string release();
  /// Only if the library has db2ReadLog. Its codes are for the caller to judge.
  [[nodiscard]] Status read_log(LogRequest& request);

 private:
  class Context;

  template <class Call>
  auto in_context(Call call);

  const Library& library_;
  std::stop_token stop_;
  std::unique_ptr<Context> context_;
  std::unique_ptr<odbc::Connection> sql_;
};

}  // namespace tc::ibm
