// An OCI environment with its handles, and the checking of what calls return.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>

#include "clients/oci/library.h"

namespace tc::oci {

using Handle = std::unique_ptr<void, std::function<void(void*)>>;

/// Must outlive the handles that it gives.
class Context {
 public:
  Context(const Library& loaded, std::uint16_t charset, std::uint16_t national_charset,
          std::stop_token token);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] Handle allocate(std::uint32_t type) const;
  [[nodiscard]] void* errors() const { return errors_.get(); }
  [[nodiscard]] void* service() const { return service_.get(); }
  [[nodiscard]] bool is_national_utf16() const { return is_national_utf16_; }

  /// Throws Stopped or Failure, unless `result` is a success.
  void check(int result) const;
  void set(void* handle, std::uint32_t type, std::uint32_t attribute, void* value,
           std::size_t size = 0) const;

  const Library library;
  const std::stop_token stop;

 private:
  bool is_national_utf16_;
  Handle environment_;
  Handle errors_;
  Handle service_;
};

/// What OCI takes for a character set, as it refuses AL16UTF16.
[[nodiscard]] std::uint16_t client_charset(std::uint16_t charset);

}  // namespace tc::oci
