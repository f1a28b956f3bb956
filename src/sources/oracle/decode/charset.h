// Between Oracle's character sets and UTF-8.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/encoding.h"

namespace tc::oracle {

/// Safe on any thread.
class Charset {
 public:
  /// By Oracle's number or name for it. Lives as long as the process. Null if it is not known.
  [[nodiscard]] static const Charset* numbered(std::uint32_t id);
  [[nodiscard]] static const Charset* named(std::string_view name);

  [[nodiscard]] std::uint16_t id() const { return id_; }
  /// What a CLOB of this character set is stored in.
  [[nodiscard]] const Charset& of_lobs() const;
  /// False, with nothing appended, if `text` is not valid.
  [[nodiscard]] bool append(std::string_view text, std::string& to) const;
  /// The inverse of `append`. Nothing if it lacks one of the characters.
  [[nodiscard]] std::optional<std::string> encode(std::string_view utf8) const;

 private:
  Charset(std::uint16_t id, bool is_single_byte, std::optional<Encoding> encoding);

  std::uint16_t id_;
  bool is_single_byte_;
  /// None for the forms of Unicode.
  std::optional<Encoding> encoding_;
};

}  // namespace tc::oracle
