// A session of an Oracle server that runs statements and streams their rows.
#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>
#include <string>

#include "clients/oci/context.h"
#include "clients/oci/query.h"

namespace tc::oci {

struct Endpoint {
  /// For load_library.
  std::string library;
  /// A connect descriptor, which limits the wait for the listener, or an alias for one.
  std::string descriptor;
  std::string user;
  std::string password;
  /// Of the login, the statements and the values. The client converts nothing if they are the database's.
  std::uint16_t charset = kAl32Utf8;
  std::uint16_t national_charset = kAl32Utf8;
  std::chrono::seconds login_timeout{10};
};

/// For one thread at a time. Calls throw Failure, or Stopped once `stop` is triggered.
class Connection {
 public:
  Connection(Endpoint endpoint, std::stop_token stop);

  /// `timeout` is the longest that the server may stay silent. The visitor must not use this connection.
  void run(Query query, std::chrono::seconds timeout, const RowVisitor& visit);

 private:
  void fetch_all(void* statement, const Query& query, const RowVisitor& visit) const;

  Context context_;
  /// For a break, which comes from another thread.
  Handle break_errors_;
  Handle server_;
  Handle session_;
  /// These end what was begun on the two above.
  Handle attachment_;
  Handle login_;
};

}  // namespace tc::oci
