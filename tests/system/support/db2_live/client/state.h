// The stand-in's contexts and handles. A call that breaks a rule of IBM's manuals ends the process.
#pragma once

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "../../stand_in/link.h"

namespace db2_stand_in {

using stand_in::Message;
/// Its text is the SQLSTATE and then the message, or the tokens with | between them.
using stand_in::ServerError;

inline void expect(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "A rule of Db2's client is broken: %s\n", rule);
  std::abort();
}

struct Context;

struct Handle {
  virtual ~Handle() = default;

  std::int16_t type = 0;
  Context* context = nullptr;
  Handle* parent = nullptr;
  std::optional<ServerError> last;
};

struct Environment : Handle {
  static constexpr std::int16_t kType = 1;

  bool has_version = false;
};

struct Connection : Handle {
  static constexpr std::int16_t kType = 2;

  [[nodiscard]] Message ask(const Message& request) const {
    expect(link != nullptr, "a call needs a connection");
    expect(!commits_by_itself, "a lock outlasts its statement");
    expect(receive_seconds > 0, "no call waits without limit");
    return link->ask(request, receive_seconds * 1000);
  }

  std::shared_ptr<stand_in::Link> link;
  std::uint32_t login_seconds = 0;
  std::uint32_t receive_seconds = 0;
  bool commits_by_itself = true;
  bool has_run_sql = false;
  bool has_read_log = false;
  std::string product;
  std::string release;
  /// Entries that come before the model's own. The file is opened by the first reading.
  std::string log_path;
  std::shared_ptr<const std::string_view> log;
  std::size_t log_offset = 0;
};

struct Context {
  std::atomic<bool> is_attached = false;
  Connection* connection = nullptr;
  /// For other threads.
  std::atomic<std::shared_ptr<stand_in::Link>> link;
};

/// That of this thread, which must have one.
[[nodiscard]] Context& current_context();

/// Clears an sqlca, and sets its code and tokens.
void set_status(void* sqlca, std::int32_t code, std::string tokens = {});

}  // namespace db2_stand_in
