#pragma once

namespace tc::mssql {

/// The name of an SQLite VFS that encrypts a database under a key that only this process has. It is for one
/// with no journal, and pages of 16 KiB.
[[nodiscard]] const char* encrypting_vfs();

}  // namespace tc::mssql
