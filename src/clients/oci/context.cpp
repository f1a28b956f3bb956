#include "clients/oci/context.h"

#include <array>
#include <format>
#include <mutex>
#include <utility>

#include "clients/oci/query.h"
#include "model/error.h"

namespace tc::oci {

Context::Context(const Library& loaded, std::uint16_t charset, std::uint16_t national_charset,
                 std::stop_token token)
    : library(loaded), stop(std::move(token)), is_national_utf16_(national_charset == kAl16Utf16) {
  // Environments share the client's state, which the first one sets up.
  static std::mutex environments;
  void* made = nullptr;
  std::unique_lock lock(environments);
  const int result = library.create_environment(&made, kThreaded, nullptr, nullptr, nullptr, nullptr, 0,
                                                nullptr, charset, client_charset(national_charset));
  lock.unlock();
  environment_ = Handle(made, [this](void* handle) {
    const std::scoped_lock freeing(environments);
    library.free_handle(handle, handle_type::kEnvironment);
  });
  if (!environment_ || (result != kSuccess && result != kSuccessWithInfo)) {
    throw Error(ErrorKind::needs_operator,
                std::format("Oracle's client cannot start with the character set numbered {}.", charset),
                "Install the Basic package of Instant Client, not Basic Light, and unset ORACLE_HOME and "
                "ORA_TZFILE if they name another installation.");
  }
  errors_ = allocate(handle_type::kErrors);
  service_ = allocate(handle_type::kService);
}

Handle Context::allocate(std::uint32_t type) const {
  const bool is_descriptor = type == handle_type::kLocator;
  void* made = nullptr;
  if ((is_descriptor ? library.allocate_descriptor : library.allocate_handle)(environment_.get(), &made, type,
                                                                              0, nullptr) != kSuccess)
    throw Failure(0, "Oracle's client gave no handle");
  const auto free = is_descriptor ? library.free_descriptor : library.free_handle;
  return {made, [free, type](void* handle) { free(handle, type); }};
}

void Context::check(int result) const {
  if (stop.stop_requested()) throw Stopped();
  if (result == kSuccess || result == kSuccessWithInfo) return;
  std::int32_t code = 0;
  std::array<char, 3072> buffer{};
  if (result != kError || library.get_error(errors(), 1, nullptr, &code, buffer.data(), buffer.size() - 1,
                                            handle_type::kErrors) != kSuccess)
    throw Failure(0, std::format("Oracle's client returned {}", result));
  // Further lines are a stack or a link.
  std::string message(buffer.data());
  message.resize(std::min(message.size(), message.find('\n')));
  message.erase(message.find_last_not_of(". ") + 1);
  throw Failure(code, message);
}

void Context::set(void* handle, std::uint32_t type, std::uint32_t attribute, void* value,
                  std::size_t size) const {
  check(library.set(handle, type, value, static_cast<std::uint32_t>(size), attribute, errors()));
}

std::uint16_t client_charset(std::uint16_t charset) { return charset == kAl16Utf16 ? kNativeUtf16 : charset; }

}  // namespace tc::oci
