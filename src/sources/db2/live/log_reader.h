// db2ReadLog, on a connection of its own.
#pragma once

#include <memory>
#include <stop_token>
#include <string_view>

#include "model/byte_order.h"
#include "sources/db2/decode/address.h"
#include "sources/db2/options.h"

namespace tc::db2 {

struct LogBatch {
  /// Whole entries of propagatable records. They last until the next reading.
  std::string_view bytes;
  std::uint32_t records = 0;
  /// Where to go on, also after an empty one. No record before it is still to come.
  Lri next;
  bool is_at_end = false;
};

/// A restore, a rollforward or a crash recovery, after which identifiers were given out again.
struct Reuse {
  Lri first;
  /// Zero if there has been none.
  std::uint32_t time = 0;

  bool operator==(const Reuse&) const = default;
  /// Throws a Gap if it is not `known`, and the log that was read up to `reached` is no longer the source's.
  void require_harmless(const Reuse& known, Position reached) const;
};

/// Use from one thread at a time, which can be another for each call. Calls throw Stopped once `stop` is
/// triggered, a Gap if the log is lost or of another history, and `transient` for a lost connection.
class LogReader {
 public:
  /// `options` must outlive it.
  LogReader(const Options& options, std::stop_token stop);
  ~LogReader();

  [[nodiscard]] ByteOrder order();
  /// Where the next record will be written, or before that.
  [[nodiscard]] Lri end();
  /// The first since the database was activated.
  [[nodiscard]] Lri activation();
  /// The last one.
  [[nodiscard]] Reuse reuse();
  /// `from` is that of a record, or came from `end` or as a `next`. At the end of the log the batch is empty.
  [[nodiscard]] LogBatch read(Lri from);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tc::db2
