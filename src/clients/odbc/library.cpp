#include "clients/odbc/library.h"

#include <bit>
#include <format>

#include "clients/shared_library.h"
#include "model/error.h"

namespace tc::odbc {
namespace {

Library load() try {
  const SharedLibrary file("libodbc.so.2");
  Library found{};
  file.find(found.allocate, "SQLAllocHandle");
  file.find(found.bind_column, "SQLBindCol");
  file.find(found.cancel, "SQLCancel");
  file.find(found.connect, "SQLDriverConnectW");
  file.find(found.count_columns, "SQLNumResultCols");
  file.find(found.describe_column, "SQLDescribeColW");
  file.find(found.diagnostic, "SQLGetDiagRecW");
  file.find(found.disconnect, "SQLDisconnect");
  file.find(found.drivers, "SQLDrivers");
  file.find(found.execute, "SQLExecDirectW");
  file.find(found.fetch, "SQLFetch");
  file.find(found.free_handle, "SQLFreeHandle");
  file.find(found.free_statement, "SQLFreeStmt");
  file.find(found.info, "SQLGetInfoW");
  file.find(found.more_results, "SQLMoreResults");
  file.find(found.set_connection, "SQLSetConnectAttrW");
  file.find(found.set_environment, "SQLSetEnvAttr");
  file.find(found.set_statement, "SQLSetStmtAttrW");
  return found;
} catch (const SharedLibrary::Unusable& reason) {
  throw Error(ErrorKind::needs_operator, std::format("Cannot load unixODBC: {}.", reason.what()),
              "Install it: `apt install libodbc2` or `dnf install unixODBC`.");
}

SQLHANDLE allocate(SQLSMALLINT type, SQLHANDLE parent) {
  SQLHANDLE handle = nullptr;
  if (!SQL_SUCCEEDED(library().allocate(type, parent, &handle))) {
    throw Error(ErrorKind::transient, "ODBC gave no handle: the connection is lost, or memory is short.",
                "Nothing, unless it happens again.");
  }
  return handle;
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

SQLPOINTER attribute(SQLULEN number) { return std::bit_cast<SQLPOINTER>(number); }

Handle::Handle() : type_(SQL_HANDLE_ENV), handle_(allocate(type_, nullptr)) {
  library().set_environment(handle_, SQL_ATTR_ODBC_VERSION, attribute(SQL_OV_ODBC3), 0);
}

Handle::Handle(SQLSMALLINT type, const Handle& parent) : type_(type), handle_(allocate(type, parent.get())) {}

Handle::~Handle() { library().free_handle(type_, handle_); }

}  // namespace tc::odbc
