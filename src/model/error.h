#pragma once

// Failures are exceptions. Nearly all of them end the same way, by dropping every connection and
// going on from the checkpoint, so they unwind to the few places that decide that.

#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

namespace tc {

enum class ErrorKind : std::uint8_t {
  /// May pass by itself. Covers a commit of unknown outcome: the stored checkpoint settles that.
  transient,
  needs_operator,
  /// A wrong command line or configuration.
  usage,
  /// Bytes that break their own format.
  corrupt,
};

/// `what()` is the cause: what failed, where and why. Neither it nor the fix holds a secret or a row value.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& cause, std::string fix)
      : std::runtime_error(cause), kind_(kind), fix_(std::move(fix)) {}

  [[nodiscard]] ErrorKind kind() const { return kind_; }
  [[nodiscard]] const std::string& fix() const { return fix_; }

 private:
  ErrorKind kind_;
  std::string fix_;
};

/// Unwinds work whose stop token was triggered. Not a failure.
class Stopped : public std::exception {};

/// Changes between the checkpoint and the source's log are missing, or belong to another history.
class Gap : public Error {
 public:
  explicit Gap(const std::string& cause)
      : Error(ErrorKind::needs_operator, cause,
              "If the configuration names the right databases, run `twincommit resync --all` to copy every "
              "table again.") {}
  Gap(const std::string& cause, std::string fix) : Error(ErrorKind::needs_operator, cause, std::move(fix)) {}
};

/// The checkpoint is of another database, so the source may have been mistyped.
class OtherSource : public Gap {
 public:
  using Gap::Gap;
};

}  // namespace tc
