#include "sources/db2/live/log_reader.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <format>

#include "io/clock.h"
#include "sources/db2/live/requirements.h"
#include "sources/db2/live/session.h"

namespace tc::db2 {
namespace {

constexpr std::int32_t kBadParameter = -2650;
constexpr std::int32_t kCircularLogging = -2651;
constexpr std::int32_t kNoMemory = -2652;
constexpr std::int32_t kReadToEnd = 2654;
constexpr std::int32_t kForeignFile = -2655;
constexpr std::int32_t kDamagedFile = -2656;
constexpr std::int32_t kMissingFile = -2657;

/// Reasons of kBadParameter.
constexpr int kStartPastEnd = 2;
constexpr int kStartIsNoRecord = 4;
constexpr int kStartNotFound = 5;
constexpr int kBufferTooSmall = 8;

constexpr std::size_t kFirstBufferBytes = kMiB;
constexpr std::size_t kLargestBufferBytes = 64 * kMiB;

/// It is the last token: later releases put the names of the parameter and the function before it.
int reason_of(const ibm::Status& status) {
  const std::vector<std::string> tokens = status.tokens();
  int reason = 0;
  return status.code == kBadParameter && !tokens.empty() && absl::SimpleAtoi(tokens.back(), &reason) ? reason
                                                                                                     : 0;
}

/// Tokens come in the server's code page.
std::string shown_status(const ibm::Status& status) {
  std::string tokens = absl::StrJoin(status.tokens(), ", ");
  std::ranges::replace_if(tokens, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return std::format("SQL{:04}N{}{}", -std::int64_t{status.code}, tokens.empty() ? "" : ": ", tokens);
}

Gap lost_log(std::string_view why, const ibm::Status& status) {
  return {std::format("The source's log cannot be read on: {} ({}).", why, shown_status(status)),
          "Put the right log files back into the archive or the log path. If they are lost, run `twincommit "
          "resync --all` to copy every table again."};
}

[[noreturn]] void fail_reading(const ibm::Status& status) {
  const std::string cause = std::format("Reading the source's log failed with {}.", shown_status(status));
  switch (status.code) {
    case kMissingFile:
      throw lost_log("a log file is no longer there", status);
    case kForeignFile:
      throw lost_log("a log file belongs to another database", status);
    case kDamagedFile:
      throw lost_log("a log file is damaged", status);
    case kCircularLogging:
      throw Error(ErrorKind::needs_operator, circular_logging().cause, circular_logging().fix);
    case kNoMemory:
      throw Error(ErrorKind::transient, cause, "Give the server more memory, if it happens again.");
    case kBadParameter:
    case -2032:  // the version or the structure is not known
      throw Error(ErrorKind::needs_operator, cause, unusable_answer("").fix());
    default:
      throw call_error(status.code, cause);
  }
}

}  // namespace

void Reuse::require_harmless(const Reuse& known, Position reached) const {
  if (time == 0 || *this == known || reached <= first.position_before(UINT64_MAX - 1)) return;
  throw Gap(
      std::format("The source was restored or rolled forward: its log is another from {} on, and was "
                  "read up to {}.",
                  first.text(), Lri::of(reached).text()));
}

struct LogReader::State {
  State(const Options& options, std::stop_token stop_token)
      : stop(std::move(stop_token)), session(options, stop) {}

  /// Fills `info`.
  ibm::Status call(ibm::LogRequest::Action action, ibm::LogRequest request) {
    request.action = std::to_underlying(action);
    request.info = &info;
    for (int failures = 1;; ++failures) {
      info = {};
      const ibm::Status status = session.read_log(request);
      if (status.code != kNoMemory || failures == 5) return status;
      sleep_for(backoff(failures, 50ms, 1s), stop);
    }
  }

  /// The client converts nothing, so the type of an identifier shows the server's byte order.
  void query() {
    if (const ibm::Status status = call(ibm::LogRequest::Action::query, {}); status.code < 0)
      fail_reading(status);
    order.is_big_endian = info.next_start.type != 1;
    activation = lri_in(info.initial);
    end = lri_in(info.next_start);
    if (!reuse) reuse = reuse_in_info();
  }

  void query_once() {
    if (!reuse) query();
  }

  [[nodiscard]] Lri lri_in(const ibm::RawLri& raw) const {
    if (order.ordered(raw.type) != 1) throw unusable_answer("a log record identifier is not of type 1");
    return {.lfs = order.ordered(raw.part1), .lsn = order.ordered(raw.part2)};
  }

  [[nodiscard]] Reuse reuse_in_info() const {
    if (info.reuse_time == 0 || (info.first_reused.part1 == 0 && info.first_reused.part2 == 0)) return {};
    return {.first = lri_in(info.first_reused), .time = order.ordered(info.reuse_time)};
  }

  ibm::Status read_from(Lri from) {
    const auto raw = [&](Lri lri) {
      return ibm::RawLri{.type = order.ordered(std::uint64_t{1}),
                         .part1 = order.ordered(lri.lfs),
                         .part2 = order.ordered(lri.lsn)};
    };
    for (buffer.resize(std::max(buffer.size(), kFirstBufferBytes));; buffer.resize(2 * buffer.size())) {
      ibm::RawLri start = raw(from);
      ibm::RawLri no_end = raw({.lfs = UINT64_MAX, .lsn = UINT64_MAX});
      const ibm::Status status =
          call(ibm::LogRequest::Action::read, {.start = &start,
                                               .end = &no_end,
                                               .buffer = buffer.data(),
                                               .buffer_bytes = static_cast<std::uint32_t>(buffer.size())});
      if (reason_of(status) != kBufferTooSmall || buffer.size() >= kLargestBufferBytes) return status;
    }
  }

  /// For a start that the server has refused. Returns if that is only the end of the log.
  void require_end(Lri from, const ibm::Status& status) {
    const int reason = reason_of(status);
    if (reason != kStartPastEnd && reason != kStartIsNoRecord && reason != kStartNotFound)
      fail_reading(status);
    query();
    if (from > end) {
      throw Gap(std::format("The source's log ends at {}, and was read up to {}, as after a restore.",
                            end.text(), from.text()));
    }
    // The log can have grown since the reading.
    if (reason != kStartPastEnd && from != end)
      throw lost_log(std::format("it has no record at {}", from.text()), status);
  }

  std::stop_token stop;
  Session session;
  ibm::LogInfo info;
  std::vector<char> buffer;
  ByteOrder order;
  Lri activation;
  Lri end;
  /// As the first query gave it.
  std::optional<Reuse> reuse;
};

LogReader::LogReader(const Options& options, std::stop_token stop)
    : state_(std::make_unique<State>(options, std::move(stop))) {}

LogReader::~LogReader() = default;

ByteOrder LogReader::order() {
  state_->query_once();
  return state_->order;
}

Lri LogReader::end() {
  state_->query();
  return state_->end;
}

Lri LogReader::activation() {
  state_->query_once();
  return state_->activation;
}

Reuse LogReader::reuse() {
  state_->query_once();
  return state_->reuse.value_or(Reuse());
}

LogBatch LogReader::read(Lri from) {
  const Reuse known = reuse();
  State& state = *state_;
  const ibm::Status status = state.read_from(from);
  if (status.code < 0) {
    state.require_end(from, status);
    if (from != state.end) sleep_for(10ms, state.stop);
    return {.next = from, .is_at_end = from == state.end};
  }
  // This is what SQL2653W warns of. The warning may be repeated for a reuse that is long past.
  state.reuse_in_info().require_harmless(known, from.position_before());
  const std::uint32_t records = state.order.ordered(state.info.records);
  const std::uint32_t bytes = state.order.ordered(state.info.bytes);
  if (bytes > state.buffer.size() || (records == 0) != (bytes == 0))
    throw unusable_answer("the count of log records does not fit that of their bytes");
  const bool is_unset = records == 0 && state.info.next_start.type == 0;
  const Lri next = is_unset ? from : state.lri_in(state.info.next_start);
  if (next < from || (next == from && records > 0)) throw unusable_answer("the log goes backwards");
  bool is_at_end = status.code == kReadToEnd;
  if (!is_at_end && next == from) {
    is_at_end = from >= end();
    if (!is_at_end) sleep_for(10ms, state.stop);
  }
  return {.bytes = {state.buffer.data(), bytes}, .records = records, .next = next, .is_at_end = is_at_end};
}

}  // namespace tc::db2
