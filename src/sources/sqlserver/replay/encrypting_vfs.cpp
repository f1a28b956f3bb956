#include "sources/sqlserver/replay/encrypting_vfs.h"

#include <sqlite3.h>

#include <exception>
#include <string>

#include "io/page_cipher.h"

namespace tc::mssql {
namespace {

constexpr int kSqlitePageBytes = 16384;

/// An open file's calls: those of the default VFS, but for reads and writes.
struct EncryptingMethods : sqlite3_io_methods {
  explicit EncryptingMethods(const sqlite3_io_methods& own) : sqlite3_io_methods(own), plain(own) {
    iVersion = 1;  // Later ones map the file.
    xRead = &read;
    xWrite = &write;
  }

  static const EncryptingMethods& of(const sqlite3_file* file) {
    return *static_cast<const EncryptingMethods*>(file->pMethods);
  }

  static int read(sqlite3_file* file, void* into, int size, sqlite3_int64 offset) try {
    const sqlite3_int64 skipped = offset % kSqlitePageBytes;
    if (skipped + size > kSqlitePageBytes) return SQLITE_IOERR_READ;
    std::string page(kSqlitePageBytes, '\0');
    // Past the end it gives zeros.
    const int code = of(file).plain.xRead(file, page.data(), kSqlitePageBytes, offset - skipped);
    if (code == SQLITE_OK) of(file).apply(PageCipher::Way::decrypt, page, offset);
    page.copy(static_cast<char*>(into), static_cast<std::size_t>(size), static_cast<std::size_t>(skipped));
    return code;
  } catch (const std::exception&) {
    return SQLITE_IOERR_READ;
  }

  static int write(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) try {
    if (size != kSqlitePageBytes || offset % kSqlitePageBytes != 0) return SQLITE_IOERR_WRITE;
    std::string page(static_cast<const char*>(bytes), kSqlitePageBytes);
    of(file).apply(PageCipher::Way::encrypt, page, offset);
    return of(file).plain.xWrite(file, page.data(), size, offset);
  } catch (const std::exception&) {
    return SQLITE_IOERR_WRITE;
  }

  void apply(PageCipher::Way way, std::string& page, sqlite3_int64 offset) const {
    cipher.apply(way, page, page.size(), static_cast<std::uint64_t>(offset / kSqlitePageBytes));
  }

  sqlite3_io_methods plain;
  PageCipher cipher;
};

int open_encrypted(sqlite3_vfs* /*vfs*/, sqlite3_filename name, sqlite3_file* file, int flags, int* got) try {
  sqlite3_vfs* plain = sqlite3_vfs_find(nullptr);
  const int code = plain->xOpen(plain, name, file, flags, got);
  if (code != SQLITE_OK) return code;
  static const EncryptingMethods methods(*file->pMethods);
  file->pMethods = &methods;
  return code;
} catch (const std::exception&) {
  return SQLITE_CANTOPEN;
}

}  // namespace

const char* encrypting_vfs() {
  static sqlite3_vfs vfs = [] {
    sqlite3_vfs own = *sqlite3_vfs_find(nullptr);
    own.zName = "twincommit-encrypting";
    own.xOpen = &open_encrypted;
    return own;
  }();
  sqlite3_vfs_register(&vfs, /*makeDflt=*/0);
  return vfs.zName;
}

}  // namespace tc::mssql
