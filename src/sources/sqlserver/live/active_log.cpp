#include "sources/sqlserver/live/active_log.h"

#include <algorithm>
#include <format>

#include "connector/spooled_snapshot.h"
#include "io/clock.h"

namespace tc::mssql {
namespace {

constexpr std::int32_t kNoSuchObject = 208;
constexpr std::int32_t kDeadlock = 1205;
constexpr std::int32_t kLockTimeout = 1222;
/// Its case differs by version, and some collations sort AA last.
constexpr std::string_view kSortableLsn = "LOWER([Current LSN]) COLLATE Latin1_General_BIN2";

Error moved_on() {
  return {ErrorKind::transient, "The source's log was truncated while its end was being found.",
          "Nothing: it is tried again."};
}

}  // namespace

Lsn lsn_of_text(std::string_view text) {
  try {
    return Lsn::parse(text);
  } catch (const Malformed& fault) {
    throw unexpected_answer(fault.what());
  }
}

Lsn lsn_of_decimal(std::string_view digits) {
  if (digits.size() <= 15 || digits.size() > 25) throw unexpected_answer("an LSN is not written as one");
  const std::size_t split = digits.size() - 15;
  const auto part = [&](std::size_t at, std::size_t size) {
    return static_cast<std::uint32_t>(integer(digits.substr(at, size)));
  };
  return {.vlf = part(0, split), .block = part(split, 10), .slot = part(split + 10, 5)};
}

std::string decimal_of(Lsn lsn) { return std::format("{}{:010}{:05}", lsn.vlf, lsn.block, lsn.slot); }

std::string argument_of(Lsn lsn) { return "N'0x" + lsn.text() + '\''; }

LogBounds ActiveLog::bounds() {
  const auto row = session_.row(
      "SELECT log_min_lsn, log_end_lsn, log_checkpoint_lsn FROM sys.dm_db_log_stats(DB_ID())", 3);
  if (row[0].empty() || row[1].empty()) {
    throw Error(ErrorKind::transient,
                "The source does not show its log, as is the case on a secondary replica.",
                "Name the primary, or the availability group's listener, in source.url.");
  }
  return {.start = lsn_of_text(row[0]),
          .end = lsn_of_text(row[1]),
          .checkpoint = row[2].empty() ? Lsn{} : lsn_of_text(row[2])};
}

Lsn ActiveLog::durable_end() {
  const LogBounds now = bounds();
  // The manual calls log_end_lsn the last record, but servers give the start of the first block that is not
  // on disk. Only a later slot can be what the manual says.
  if (now.end.slot > 1) return now.end;
  if (now.end == end_) return last_;
  const Lsn from = std::max({now.start, last_, now.checkpoint < now.end ? now.checkpoint : Lsn{}});
  const std::string last =
      session_.value(std::format("SELECT MAX({0}) FROM sys.fn_dblog({1}, NULL) WHERE {0} < N'{2}'",
                                 kSortableLsn, argument_of(from), now.end.text()),
                     from == last_ ? Session::Pace::prompt : Session::Pace::scanning);
  if (last.empty()) throw moved_on();
  last_ = lsn_of_text(last);
  end_ = now.end;
  return last_;
}

Lsn ActiveLog::oldest_open() {
  const std::string begin = session_.value(
      "SELECT MIN(database_transaction_begin_lsn) FROM sys.dm_tran_database_transactions "
      "WHERE database_id = DB_ID() AND database_transaction_begin_lsn > 0");
  // One that has ended is no longer listed, though its rollback or delayed commit may be only in memory.
  std::ignore = on_disk(session_.value(
      std::format("SELECT MAX({}) FROM sys.fn_dblog({}, NULL)", kSortableLsn, argument_of(durable_end()))));
  return begin.empty() ? kLastLsn : lsn_of_decimal(begin);
}

Lsn ActiveLog::quiet_point(const TableName& table) {
  // The last record in memory: a rollback frees its locks before its records are on disk. One batch, so that
  // the lock is let go whatever becomes of this process.
  const std::string sql = std::format(
      "DECLARE @one int, @last nvarchar(30); BEGIN TRANSACTION; "
      "SELECT TOP (1) @one = 1 FROM {}.{} WITH (TABLOCK, HOLDLOCK); "
      "SELECT @last = MAX({}) FROM sys.fn_dblog({}, NULL); COMMIT; SELECT @last",
      quote_name(table.schema), quote_name(table.table), kSortableLsn, argument_of(durable_end()));
  std::string last;
  try {
    last = session_.value(sql);
  } catch (const QueryError& error) {
    session_.execute("IF @@TRANCOUNT > 0 ROLLBACK");
    if (error.has(kNoSuchObject)) {
      throw Error(ErrorKind::transient, table.text() + " was renamed or dropped as its copy began.",
                  "Nothing: the copy starts again.");
    }
    if (!error.has(kLockTimeout) && !error.has(kDeadlock)) throw;
    throw share_lock_refused(table, "DBCC OPENTRAN");
  }
  return on_disk(last);
}

Lsn ActiveLog::on_disk(std::string_view last) {
  if (last.empty()) throw moved_on();
  const Lsn point = lsn_of_text(last);
  for (int tries = 0; durable_end() < point; ++tries) {
    if (tries == 10) {
      throw Error(ErrorKind::transient, "The source's log is not being written to disk.",
                  "Check the disk that holds the log.");
    }
    sleep_for(tries * 50ms, session_.stop());
    session_.execute("EXEC sys.sp_flush_log");
  }
  return point;
}

}  // namespace tc::mssql
