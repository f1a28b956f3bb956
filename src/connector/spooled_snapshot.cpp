#include "connector/spooled_snapshot.h"

#include <format>

#include "model/malformed.h"

namespace tc {
namespace {

/// A spool's record is its size, its number of rows, and those rows.
struct RunHeader {
  std::uint32_t size;
  std::uint32_t rows;
};

}  // namespace

void SpooledSnapshot::add(std::string_view rows, std::size_t count) {
  require(rows.size() < INT32_MAX, "a row is larger than 2 GiB");
  const RunHeader header{.size = static_cast<std::uint32_t>(sizeof(RunHeader) + rows.size()),
                         .rows = static_cast<std::uint32_t>(count)};
  spool_.append({bytes_of(header), rows});
  rows_ += header.rows;
}

void SpooledSnapshot::read(std::size_t /*part*/, bool /*native*/, const RowSink& sink) {
  spool_.drain([&](std::string_view runs) {
    while (!runs.empty()) {
      const auto header = from_bytes<RunHeader>(runs);
      sink(runs.substr(sizeof header, header.size - sizeof header), header.rows);
      runs.remove_prefix(header.size);
    }
  });
}

Error share_lock_refused(const TableName& table, std::string_view finder) {
  return {
      ErrorKind::transient,
      std::format("The copy of {} needs a brief share lock, and a transaction that has written to the table "
                  "is still open.",
                  table.text()),
      std::format("Nothing: it is tried again. If that goes on, end the transaction; {} shows the oldest.",
                  finder)};
}

}  // namespace tc
