#include "observe/http.h"

#include <httplib.h>

#include <format>

#include "observe/metrics.h"
#include "observe/report.h"

namespace tc {

StatusServer::StatusServer(const Address& address, const Monitor& monitor)
    : server_(std::make_unique<httplib::Server>()) {
  const auto serve = [&](const char* path, const char* type, std::string (*body)(const Status&)) {
    server_->Get(path,
                 [&monitor, type, body](const httplib::Request& /*request*/, httplib::Response& response) {
                   response.set_content(body(monitor.status()), type);
                 });
  };
  serve("/status", "application/json", status_json);
  serve("/metrics", "text/plain; version=0.0.4; charset=utf-8", metrics_text);
  serve("/healthz", "text/plain", [](const Status& /*status*/) { return std::string("ok\n"); });
  serve("/", "text/plain; charset=utf-8",
        [](const Status& status) { return status_text(status_json(status)); });
  server_->set_default_headers({{"X-Content-Type-Options", "nosniff"}});
  server_->set_payload_max_length(kKiB);
  // A client that stays connected would hold a thread, and hold up the exit.
  server_->set_keep_alive_max_count(1);
  server_->set_keep_alive_timeout(1);
  server_->set_read_timeout(2);
  // The library's default, SO_REUSEPORT, would let two processes share the address.
  server_->set_socket_options([](socket_t socket) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  if (!server_->bind_to_port(address.host, address.port)) {
    throw Error(ErrorKind::needs_operator,
                std::format("Cannot listen on {}:{}: the address is taken, or is not this machine's.",
                            address.host, address.port),
                "Give each instance on a machine its own metrics_addr.");
  }
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  server_->wait_until_ready();
}

StatusServer::~StatusServer() { server_->stop(); }

std::optional<std::string> fetch_status(const Address& address) {
  httplib::Client client(address.host, address.port);
  client.set_connection_timeout(2);
  client.set_read_timeout(2);
  const httplib::Result response = client.Get("/status");
  if (!response || response->status != httplib::OK_200) return std::nullopt;
  return response->body;
}

}  // namespace tc
