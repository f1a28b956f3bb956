// A stand-in's side of the exchange in wire.py.
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/file_descriptor.h"
#include "model/bytes.h"

namespace stand_in {

using Message = std::vector<std::optional<std::string>>;

struct ServerError {
  std::int32_t code = 0;
  std::string text;
};

/// What the real client says in each case.
struct LinkErrors {
  ServerError refused;
  ServerError dead;
  ServerError lost;
  ServerError timed_out;
  ServerError interrupted;
};

/// Calls throw ServerError. After one that is not the server's own, the link is dead.
class Link {
 public:
  Link(std::uint16_t port, LinkErrors errors) : errors_(std::move(errors)) {
    socket_.reset(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    breaks_.reset(::eventfd(0, EFD_CLOEXEC));
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
    if (::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw ServerError(errors_.refused);
    const int on = 1;
    ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  /// Safe on any thread.
  void interrupt() const { ::eventfd_write(breaks_.get(), 1); }

  /// A timeout of zero is none.
  Message ask(const Message& request, std::uint32_t timeout_ms) {
    if (is_dead_) throw ServerError(errors_.dead);
    is_dead_ = true;
    timeout_ms_ = timeout_ms == 0 ? -1 : static_cast<int>(timeout_ms);
    std::string body;
    for (const auto& field : request) {
      tc::append_big_endian(body, field ? static_cast<std::int32_t>(field->size()) : -1);
      body += field.value_or("");
    }
    std::string frame;
    tc::append_big_endian(frame, static_cast<std::uint32_t>(body.size()));
    frame += body;
    if (::send(socket_.get(), frame.data(), frame.size(), MSG_NOSIGNAL) < 0) throw ServerError(errors_.lost);
    body = receive(tc::load_big_endian<std::uint32_t>(receive(4).data()));
    is_dead_ = false;
    Message answer;
    for (std::size_t at = 0; at < body.size();) {
      const auto size = tc::load_big_endian<std::int32_t>(&body[at]);
      at += 4;
      answer.emplace_back();
      if (size < 0) continue;
      answer.back() = body.substr(at, static_cast<std::size_t>(size));
      at += static_cast<std::size_t>(size);
    }
    if (answer.at(0) != "ok")
      throw ServerError{.code = std::stoi(answer[0].value_or("")), .text = answer.at(1).value_or("")};
    answer.erase(answer.begin());
    return answer;
  }

 private:
  [[nodiscard]] std::string receive(std::size_t size) const {
    std::string bytes(size, 0);
    for (std::size_t at = 0; at < size;) {
      std::array<pollfd, 2> waits{
          {{.fd = socket_.get(), .events = POLLIN}, {.fd = breaks_.get(), .events = POLLIN}}};
      if (::poll(waits.data(), waits.size(), timeout_ms_) == 0) throw ServerError(errors_.timed_out);
      if (waits[1].revents != 0) throw ServerError(errors_.interrupted);
      const ssize_t count = ::recv(socket_.get(), &bytes[at], size - at, 0);
      if (count <= 0) throw ServerError(errors_.lost);
      at += static_cast<std::size_t>(count);
    }
    return bytes;
  }

  LinkErrors errors_;
  tc::FileDescriptor socket_;
  tc::FileDescriptor breaks_;
  int timeout_ms_ = -1;
  bool is_dead_ = false;
};

}  // namespace stand_in
