#include "observe/http.h"

#include <httplib.h>

#include <format>

#include "generated/page.h"
#include "observe/metrics.h"
#include "observe/report.h"

namespace tc {

StatusServer::StatusServer(const Address& address, const Monitor& monitor)
    : history_(monitor), server_(std::make_unique<httplib::Server>()) {
  const auto serve = [&](const char* path, const char* type, std::function<std::string()> body) {
    server_->Get(path, [type, body = std::move(body)](const httplib::Request& /*request*/,
                                                      httplib::Response& response) {
      response.set_content(body(), type);
    });
  };
  serve("/status", "application/json", [&] { return status_json(monitor.status()); });
  serve("/history", "application/json", [this] { return history_.json(); });
  serve("/metrics", "text/plain; version=0.0.4; charset=utf-8",
        [&] { return metrics_text(monitor.status()); });
  serve("/healthz", "text/plain", [] { return "ok\n"; });
  serve("/", "text/html; charset=utf-8", [] { return std::string(kPage); });

  server_->set_default_headers({{"X-Content-Type-Options", "nosniff"},
                                {"Cache-Control", "no-store"},
                                {"Content-Security-Policy",
                                 "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                                 "img-src data:; connect-src 'self'"}});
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
