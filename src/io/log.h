#pragma once

// Messages on stderr. Safe on any thread. Callers pass no secrets and no row values.

#include <cstdint>
#include <string>
#include <string_view>

namespace tc::log {

enum class Format : std::uint8_t {
  /// For people.
  text,
  /// One JSON object a line.
  json,
};

struct Fields {
  std::string table;
  std::string fix;
};

void set_format(Format format);

void info(std::string_view message, const Fields& fields = {});
void warning(std::string_view message, const Fields& fields = {});
void error(std::string_view message, const Fields& fields = {});

/// Shows `line` on a terminal below the messages, in place of the last one. Empty removes it.
void show_progress(std::string line);

}  // namespace tc::log
