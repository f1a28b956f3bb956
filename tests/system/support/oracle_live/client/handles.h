// The stand-in's handles. Each knows its type, and a wrong or freed one ends the process.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "../../stand_in/link.h"

namespace stand_in {

using OraError = ServerError;

inline LinkErrors link_errors() {
  return {.refused = {.code = 12541, .text = "TNS:no listener"},
          .dead = {.code = 3114, .text = "not connected to ORACLE"},
          .lost = {.code = 3113, .text = "end-of-file on communication channel"},
          .timed_out = {.code = 3156, .text = "OCI call timed out"},
          .interrupted = {.code = 1013, .text = "user requested cancel of current operation"}};
}

inline void expect(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "A rule of OCI is broken: %s\n", rule);
  std::abort();
}

struct Environment;

struct Handle {
  virtual ~Handle() = default;

  std::uint32_t type = 0;
  Environment* environment = nullptr;
};

struct Environment : Handle {
  static constexpr std::uint32_t kType = 1;
  std::uint16_t charset = 0;
  std::uint16_t national_charset = 0;
};

struct Errors : Handle {
  static constexpr std::uint32_t kType = 2;
  OraError last;
};

struct Server : Handle {
  static constexpr std::uint32_t kType = 8;
  std::string descriptor;
  std::unique_ptr<Link> link;
  std::uint32_t receive_timeout_ms = 0;
  bool has_session = false;
};

struct Session : Handle {
  static constexpr std::uint32_t kType = 9;
  std::string user;
  std::string password;
  bool is_begun = false;
};

struct Service : Handle {
  static constexpr std::uint32_t kType = 3;
  void* server = nullptr;
  void* session = nullptr;
  std::uint32_t call_timeout_ms = 0;
};

struct Locator : Handle {
  static constexpr std::uint32_t kType = 50;
  std::string id;
  /// What is being read in pieces, and how far.
  std::optional<std::string> content;
  std::size_t at = 0;
};

using Callback = std::int32_t (*)(void*, void*, std::uint32_t, void**, std::uint32_t**, std::uint8_t*, void**,
                                  std::uint16_t**);

struct Define : Handle {
  static constexpr std::uint32_t kType = 6;
  std::uint16_t external = 0;
  std::uint8_t form = 1;
  char* values = nullptr;
  std::size_t width = 0;
  std::int16_t* indicators = nullptr;
  std::uint32_t* lengths = nullptr;
  bool is_dynamic = false;
  Callback callback = nullptr;
  void* context = nullptr;
};

struct Statement : Handle {
  static constexpr std::uint32_t kType = 4;
  struct Bind {
    std::uint16_t external = 0;
    const char* value = nullptr;
    std::size_t size = 0;
  };

  void* service = nullptr;
  std::string sql;
  std::map<std::string, Bind> binds;
  std::map<std::uint32_t, Define*> defines;
  bool has_rows = false;
  std::uint32_t rows_fetched = 0;
};

/// All that are not freed. Safe on any thread.
class Handles {
 public:
  template <class Kind>
  static Kind* make(Environment* environment) {
    auto made = std::make_unique<Kind>();
    Kind* const handle = made.get();
    handle->type = Kind::kType;
    handle->environment = environment;
    const std::scoped_lock lock(instance().mutex_);
    instance().live_[handle] = std::move(made);
    return handle;
  }

  template <class Kind>
  static Kind& as(const void* handle, std::uint32_t type = Kind::kType) {
    const std::scoped_lock lock(instance().mutex_);
    const auto found = instance().live_.find(handle);
    expect(found != instance().live_.end(), "a handle is used only while it is allocated");
    expect(found->second->type == type && dynamic_cast<Kind*>(found->second.get()) != nullptr,
           "a handle is of the type that the call takes");
    return static_cast<Kind&>(*found->second);
  }

  static void free(const void* handle, std::uint32_t type) {
    const Handle& freed = as<Handle>(handle, type);
    const std::scoped_lock lock(instance().mutex_);
    for (const auto& [address, other] : instance().live_)
      expect(other->environment != &freed, "an environment is freed after its handles");
    instance().live_.erase(handle);
  }

 private:
  /// Never destroyed, as threads may outlive `main`.
  static Handles& instance() {
    static auto* const handles = new Handles;
    return *handles;
  }

  std::mutex mutex_;
  std::map<const void*, std::unique_ptr<Handle>> live_;
};

}  // namespace stand_in
