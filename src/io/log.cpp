#include "io/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdio>
#include <mutex>
#include <nlohmann/json.hpp>

namespace tc::log {
namespace {

class Output {
 public:
  Output() { set_format(Format::text); }

  void set_format(Format format) {
    const std::scoped_lock lock(mutex_);
    format_ = format;
    logger_.set_pattern(format == Format::json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)" : "%v",
                        spdlog::pattern_time_type::utc);
  }

  void write(spdlog::level::level_enum level, std::string_view message, const Fields& fields) {
    const std::scoped_lock lock(mutex_);
    draw({});
    logger_.log(level, format_ == Format::json ? as_json(message, fields) : as_text(level, message, fields));
    draw(progress_);
  }

  void show_progress(std::string line) {
    const std::scoped_lock lock(mutex_);
    progress_ = std::move(line);
    draw(progress_);
  }

 private:
  /// Without the opening brace, which the pattern gives.
  static std::string as_json(std::string_view message, const Fields& fields) {
    nlohmann::ordered_json line{{"message", message}};
    if (!fields.table.empty()) line["table"] = fields.table;
    if (!fields.fix.empty()) line["fix"] = fields.fix;
    return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace).substr(1);
  }

  static std::string as_text(spdlog::level::level_enum level, std::string_view message,
                             const Fields& fields) {
    std::string line;
    if (level != spdlog::level::info) line = level == spdlog::level::err ? "error: " : "warning: ";
    line += message;
    if (!fields.fix.empty()) line += "\nfix: " + fields.fix;
    return line;
  }

  void draw(const std::string& line) {
    if (!drawn_ && line.empty()) return;
    // Line wrapping is off while drawing, so that a narrow terminal can still erase the line.
    std::fputs(("\r\033[K\033[?7l" + line + "\033[?7h").c_str(), stderr);
    drawn_ = !line.empty();
  }

  std::mutex mutex_;
  spdlog::logger logger_{"twincommit", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  Format format_ = Format::text;
  std::string progress_;
  bool drawn_ = false;
};

Output& output() {
  static Output instance;
  return instance;
}

}  // namespace

void set_format(Format format) { output().set_format(format); }
void info(std::string_view message, const Fields& fields) {
  output().write(spdlog::level::info, message, fields);
}
void warning(std::string_view message, const Fields& fields) {
  output().write(spdlog::level::warn, message, fields);
}
void error(std::string_view message, const Fields& fields) {
  output().write(spdlog::level::err, message, fields);
}
void show_progress(std::string line) { output().show_progress(std::move(line)); }

}  // namespace tc::log
