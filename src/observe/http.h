#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "agent/monitor.h"
#include "observe/history.h"

namespace httplib {
class Server;
}

namespace tc {

struct Address {
  std::string host = "127.0.0.1";
  int port = 9464;
};

/// Serves the read-only endpoints for as long as it lives.
class StatusServer {
 public:
  /// `monitor` must outlive the server. Throws if the address is taken.
  StatusServer(const Address& address, const Monitor& monitor);
  ~StatusServer();
  StatusServer(const StatusServer&) = delete;
  StatusServer& operator=(const StatusServer&) = delete;

 private:
  History history_;
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

/// The body of /status, if something at that address answers.
[[nodiscard]] std::optional<std::string> fetch_status(const Address& address);

}  // namespace tc
