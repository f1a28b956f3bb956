// Stands in for db2ReadLog, which IBM's small driver lacks. It knows the structures by their offsets alone.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <bit>
#include <cstring>

#include "state.h"

namespace db2_stand_in {
namespace {

constexpr std::size_t kLriBytes = 24;
constexpr std::size_t kPrefixBytes = 56;

template <class T>
T field(const void* structure, std::size_t offset) {
  T value{};
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(structure) + offset, sizeof(T));
  return value;
}

std::shared_ptr<const std::string_view> map_file(const std::string& path) {
  tc::FileDescriptor file;
  file.reset(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  expect(::fstat(file.get(), &status) == 0, "the prepared log is there");
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  return {new std::string_view(static_cast<const char*>(bytes), size), [=](const std::string_view* view) {
            ::munmap(bytes, size);
            delete view;
          }};
}

/// False if `start` is past the prepared log.
bool read_prepared(Connection& connection, const char* start, char* buffer, std::size_t size, char* info) {
  if (!connection.log) connection.log = map_file(connection.log_path);
  const std::string_view log = *connection.log;
  const auto ordered = [&](auto number) { return log.front() == 1 ? number : std::byteswap(number); };
  const auto lri_at = [&](const char* at) {
    return std::pair(ordered(field<std::uint64_t>(at, 8)), ordered(field<std::uint64_t>(at, 16)));
  };
  const auto after = [&](std::size_t at) {
    return at + kPrefixBytes + ordered(field<std::uint32_t>(log.data(), at + kPrefixBytes));
  };
  // The offset is that of the last entry that was given.
  std::size_t first = lri_at(&log[connection.log_offset]) <= lri_at(start) ? connection.log_offset : 0;
  for (; first < log.size() && lri_at(&log[first]) < lri_at(start); first = after(first))
    connection.log_offset = first;
  if (first == log.size()) return false;
  std::size_t end = first;
  std::uint32_t records = 0;
  for (; end < log.size() && after(end) - first <= size; end = after(end), ++records)
    connection.log_offset = end;
  if (records == 0) throw ServerError{.code = -2650, .text = "     8"};
  std::memcpy(buffer, &log[first], end - first);
  const auto [lfs, lsn] = lri_at(&log[connection.log_offset]);
  const std::array next{ordered(std::uint64_t{1}), ordered(lfs), ordered(lsn + 1)};
  const std::array counts{ordered(records), ordered(static_cast<std::uint32_t>(end - first))};
  std::memcpy(info + 48, next.data(), sizeof next);
  std::memcpy(info + 96, counts.data(), sizeof counts);
  return true;
}

void read_log(Connection& connection, const void* request, void* sqlca) {
  const auto action = field<std::uint32_t>(request, 0);
  const auto* const start = field<const char*>(request, 8);
  const auto* const end = field<const char*>(request, 16);
  auto* const buffer = field<char*>(request, 24);
  const auto size = field<std::uint32_t>(request, 32);
  auto* const info = field<char*>(request, 40);
  expect(field<std::uint32_t>(request, 36) == 1 && info != nullptr,
         "the filter is on, and information is taken");
  expect(field<void*>(request, 48) == nullptr && field<void*>(request, 56) == nullptr,
         "later fields are null");
  expect(action == 3 ? !start && !end && !buffer : action == 1 && start && end && buffer,
         "a query has no range, and a reading has one");
  if (action == 1 && !connection.log_path.empty() && read_prepared(connection, start, buffer, size, info)) {
    set_status(sqlca, 0);
    return;
  }
  const Message answer =
      connection.ask(action == 3 ? Message{"query"}
                                 : Message{"read", std::string(start, kLriBytes), std::string(end, kLriBytes),
                                           std::to_string(size)});
  const auto part = [&](std::size_t at) { return answer.at(at).value_or(""); };
  set_status(sqlca, std::stoi(part(0)));
  part(1).copy(info, std::string::npos);
  if (action == 1) part(2).copy(buffer, size);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
extern "C" int db2ReadLog(std::uint32_t version, void* request, void* sqlca) {
  Connection* const connection = current_context().connection;
  expect(version == 10010000 && connection != nullptr, "db2ReadLog has the version 10.1, and a connection");
  expect(!connection->has_run_sql && !std::exchange(connection->has_read_log, true), "a commit comes first");
  try {
    read_log(*connection, request, sqlca);
  } catch (const ServerError& error) {
    set_status(sqlca, error.code, error.text.substr(5));
  }
  return 0;
}

}  // namespace db2_stand_in
