// IBM's libdb2: its CLI, its contexts and db2ReadLog. The declarations follow IBM's headers for 64-bit Linux.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "clients/odbc/library.h"
#include "model/error.h"

namespace tc::ibm {

/// sqlca
struct Status {
  std::array<char, 8> name{};
  std::int32_t size = 0;
  std::int32_t code = 0;
  std::int16_t token_bytes = 0;
  std::array<char, 70> token_text{};
  std::array<char, 48> rest{};

  /// What fills the gaps in the code's message.
  [[nodiscard]] std::vector<std::string> tokens() const;
};
static_assert(sizeof(Status) == 136 && offsetof(Status, token_text) == 18);

/// db2LRI, in the server's byte order.
struct RawLri {
  std::uint64_t type = 0;
  std::uint64_t part1 = 0;
  std::uint64_t part2 = 0;
};

/// db2ReadLogInfoStruct, in the server's byte order.
struct LogInfo {
  RawLri initial;
  RawLri first_read;
  RawLri next_start;
  RawLri first_reused;
  std::uint32_t records = 0;
  std::uint32_t bytes = 0;
  std::uint32_t reuse_time = 0;
  /// Fields that are not used, and room for those of later releases.
  std::array<std::uint32_t, 37> rest{};
};
static_assert(sizeof(LogInfo) == 256 && offsetof(LogInfo, records) == 96);

/// db2ReadLogStruct
struct LogRequest {
  enum class Action : std::uint8_t { read = 1, query = 3 };

  std::uint32_t action = 0;
  RawLri* start = nullptr;
  RawLri* end = nullptr;
  char* buffer = nullptr;
  std::uint32_t buffer_bytes = 0;
  /// Propagatable records only. Only then are rows decompressed.
  std::uint32_t filter = 1;
  LogInfo* info = nullptr;
  /// As in LogInfo.
  std::array<void*, 4> rest{};
};
static_assert(offsetof(LogRequest, buffer_bytes) == 32 && offsetof(LogRequest, info) == 40);

struct Library {
  explicit Library(const SharedLibrary& file);

  odbc::IbmLibrary cli;
  int (*begin_context)(void** context, std::int32_t options, void*, Status*){};
  int (*end_context)(void** context, std::int32_t options, void*, Status*){};
  int (*attach)(void* context, void*, Status*){};
  int (*detach)(void* context, void*, Status*){};
  int (*interrupt)(void* context, void*, Status*){};
  /// Null in IBM's small drivers, which can still tell what a server is.
  int (*read_log)(std::uint32_t version, LogRequest*, Status*){};
  /// Why it is null, as a clause.
  std::string lack;
};

/// `path` is the file or its folder, or empty for the one that the loader finds. Safe on any thread. Throws
/// an Error that says what to install.
[[nodiscard]] const Library& library(const std::string& path);

/// `reason` is a clause.
[[nodiscard]] Error unusable_client(std::string_view reason);

}  // namespace tc::ibm
