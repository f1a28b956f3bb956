#include "sources/sqlserver/replay/row_file.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <xxhash.h>

#include <format>
#include <optional>

#include "io/spill_file.h"
#include "model/bytes.h"
#include "sources/sqlserver/replay/encrypting_vfs.h"

namespace tc::mssql {
namespace {

constexpr const char* kSetUp = R"sql(
PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;
PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY;
CREATE TABLE blocks (space INTEGER, first_key BLOB, entries BLOB, PRIMARY KEY (space, first_key)) WITHOUT ROWID;
BEGIN)sql";

/// A block that outgrows this is cut in the middle. SQLite keeps a quarter of a page in one piece.
constexpr std::size_t kBlockBytes = 3800;

/// Before an entry's key and value.
struct Sizes {
  std::uint32_t key;
  std::uint32_t value;
};

/// Removes the first entry of a block.
RowFile::Entry take(std::string_view& block) {
  const auto sizes = from_bytes<Sizes>(block);
  const RowFile::Entry entry(block.substr(sizeof sizes, sizes.key),
                             block.substr(sizeof sizes + sizes.key, sizes.value));
  block.remove_prefix(sizeof sizes + sizes.key + sizes.value);
  return entry;
}

std::string_view first_key(std::string_view block) { return take(block).first; }

std::string_view column(sqlite3_stmt* statement) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, 0));
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement, 0))};
}

std::uint64_t checksum_of(Space space, std::string_view block) {
  return XXH3_64bits_withSeed(block.data(), block.size(), space);
}

/// SQLite checks no value, so each block is stored behind its checksum.
std::string_view checked_block(sqlite3_stmt* statement, Space space, const std::filesystem::path& directory) {
  const std::string_view stored = column(statement);
  const std::string_view block = stored.substr(std::min(stored.size(), sizeof(std::uint64_t)));
  if (stored.starts_with(bytes_of(checksum_of(space, block)))) return block;
  throw Error(ErrorKind::transient,
              std::format("The source's rows in {} were read back damaged.", directory.string()),
              "Check the disk under spill_dir. The rows are read from the source again.");
}

}  // namespace

void RowFile::Release::operator()(sqlite3* database) const { sqlite3_close_v2(database); }
void RowFile::Release::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

RowFile::RowFile(std::filesystem::path directory) : directory_(std::move(directory)) {
  const SpillFile spill(directory_);  // It makes the directory.
  const std::filesystem::path path = directory_ / ("twincommit-" + unique_name());
  const File is_private(path, O_RDWR | O_CREAT | O_EXCL, 0600, kSpillFix);
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                                   spill.is_encrypted() ? encrypting_vfs() : nullptr);
  database_.reset(opened);
  ::unlink(path.c_str());
  check(code);
  check(sqlite3_exec(opened, kSetUp, nullptr, nullptr, nullptr));
  find_ = prepare("SELECT entries FROM blocks WHERE space = ?1 AND first_key <= ?2 ORDER BY first_key DESC");
  find_next_ = prepare("SELECT first_key FROM blocks WHERE space = ?1 AND first_key > ?2 ORDER BY first_key");
  put_ = prepare("REPLACE INTO blocks VALUES (?1, ?2, ?3)");
  erase_ = prepare("DELETE FROM blocks WHERE space = ?1 AND first_key = ?2");
  scan_ = prepare("SELECT entries FROM blocks WHERE space = ?1");
  clear_ = prepare("DELETE FROM blocks WHERE space = ?1");
}

void RowFile::load(Space space, std::string_view key) {
  if (!block_.empty() && block_space_ == space && first_key(block_) <= key && key <= last_key_) return;
  block_space_ = space;
  block_ = run(find_, space, {key}) ? checked_block(find_.get(), space, directory_) : std::string_view();
  sqlite3_reset(find_.get());
  last_key_ = {};
  for (std::string_view rest = block_; !rest.empty();) last_key_ = take(rest).first;
}

std::string_view RowFile::find(Space space, std::string_view key) {
  load(space, key);
  for (std::string_view rest = block_; !rest.empty();) {
    if (const Entry entry = take(rest); entry.first == key) return entry.second;
  }
  return {};
}

void RowFile::merge(Space space, std::span<const Entry> entries) {
  while (!entries.empty()) {
    load(space, entries.front().first);
    entries = merge_block(space, entries);
    block_.clear();
  }
}

std::span<const RowFile::Entry> RowFile::merge_block(Space space, std::span<const Entry> entries) {
  // Keys past the block's last belong in it up to the next block, which is looked up only if it matters.
  std::optional<std::string> next;
  const bool goes_past = entries.front().first > last_key_;
  if (goes_past && run(find_next_, space, {entries.front().first})) next = column(find_next_.get());
  sqlite3_reset(find_next_.get());
  const auto belongs = [&](std::string_view key) {
    return goes_past ? !next || key < *next : key <= last_key_;
  };

  bool is_replaced = block_.empty();
  const auto write = [&](std::size_t size) {
    const std::string_view block = std::string_view(merged_).substr(0, size);
    is_replaced = is_replaced || first_key(block) == first_key(block_);
    run(put_, space, {first_key(block), std::string(bytes_of(checksum_of(space, block))).append(block)});
    merged_.erase(0, size);
  };
  std::size_t middle = 0;
  for (std::string_view old = block_; !old.empty() || (!entries.empty() && belongs(entries.front().first));) {
    const bool is_new = !entries.empty() && (old.empty() || entries.front().first <= first_key(old));
    if (is_new && !old.empty() && entries.front().first == first_key(old)) take(old);
    const auto [key, value] = is_new ? entries.front() : take(old);
    if (is_new) entries = entries.subspan(1);
    if (value.empty()) continue;
    const Sizes sizes{static_cast<std::uint32_t>(key.size()), static_cast<std::uint32_t>(value.size())};
    merged_.append(bytes_of(sizes)).append(key).append(value);
    if (middle == 0 && merged_.size() >= kBlockBytes / 2) middle = merged_.size();
    if (merged_.size() > kBlockBytes) write(std::exchange(middle, 0));
  }
  if (!merged_.empty()) write(merged_.size());
  if (!is_replaced) run(erase_, space, {first_key(block_)});
  return entries;
}

void RowFile::scan(Space space, Visitor visit) {
  for (bool has_row = run(scan_, space, {}); has_row; has_row = step(scan_)) {
    for (std::string_view block = checked_block(scan_.get(), space, directory_); !block.empty();)
      std::apply(visit, take(block));
  }
}

void RowFile::clear(Space space) {
  block_.clear();
  run(clear_, space, {});
}

void RowFile::check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  throw Error(
      code == SQLITE_FULL ? ErrorKind::transient : ErrorKind::needs_operator,
      std::format("Cannot keep the source's rows in {}: {}.", directory_.string(), sqlite3_errstr(code)),
      "Set spill_dir to a folder that this user can write, with room for the chosen tables.");
}

RowFile::Statement RowFile::prepare(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr));
  return Statement(statement);
}

bool RowFile::step(const Statement& statement) {
  const int code = sqlite3_step(statement.get());
  check(code);
  return code == SQLITE_ROW;
}

bool RowFile::run(const Statement& statement, Space space, std::initializer_list<std::string_view> blobs) {
  sqlite3_reset(statement.get());
  int number = 1;
  check(sqlite3_bind_int64(statement.get(), number, static_cast<sqlite3_int64>(space)));
  for (const std::string_view blob : blobs)
    check(sqlite3_bind_blob64(statement.get(), ++number, blob.begin(), blob.size(), SQLITE_STATIC));
  return step(statement);
}

}  // namespace tc::mssql
