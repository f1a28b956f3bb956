#include "clients/odbc/library.h"

#include <bit>
#include <format>

#include "clients/odbc/connection.h"
#include "model/error.h"

namespace tc::odbc {

template <class HandleType, class LengthType>
Library<HandleType, LengthType>::Library(const SharedLibrary& file) {
  file.find(allocate, "SQLAllocHandle");
  file.find(bind_column, "SQLBindCol");
  file.find(cancel, "SQLCancel");
  file.find(connect, "SQLDriverConnectW");
  file.find(connect_named, "SQLConnectW");
  file.find(count_columns, "SQLNumResultCols");
  file.find(describe_column, "SQLDescribeColW");
  file.find(diagnostic, "SQLGetDiagRecW");
  file.find(disconnect, "SQLDisconnect");
  file.find(end_transaction, "SQLEndTran");
  file.find(execute, "SQLExecDirectW");
  file.find(fetch, "SQLFetch");
  file.find(free_handle, "SQLFreeHandle");
  file.find(free_statement, "SQLFreeStmt");
  file.find(get_data, "SQLGetData");
  file.find(info, "SQLGetInfoW");
  file.find(more_results, "SQLMoreResults");
  file.find(set_connection, "SQLSetConnectAttrW");
  file.find(set_environment, "SQLSetEnvAttr");
  file.find(set_statement, "SQLSetStmtAttrW");
}

const Manager& manager() try {
  static const Manager loaded{SharedLibrary("libodbc.so.2")};
  return loaded;
} catch (const SharedLibrary::Unusable& reason) {
  throw Error(ErrorKind::needs_operator, std::format("Cannot load unixODBC: {}.", reason.what()),
              "Install it: `apt install libodbc2` or `dnf install unixODBC`.");
}

SQLPOINTER attribute(SQLULEN number) { return std::bit_cast<SQLPOINTER>(number); }

template <class Functions>
Handle<Functions>::Handle(const Functions& library) : library_(library), type_(SQL_HANDLE_ENV) {
  if (!SQL_SUCCEEDED(library_.allocate(type_, {}, &handle_)))
    throw Failure({{.state = "IM004", .message = "The client library cannot set itself up"}});
  library_.set_environment(handle_, SQL_ATTR_ODBC_VERSION, attribute(SQL_OV_ODBC3), 0);
}

template <class Functions>
Handle<Functions>::Handle(SQLSMALLINT type, const Handle& parent) : library_(parent.library_), type_(type) {
  if (!SQL_SUCCEEDED(library_.allocate(type, parent.get(), &handle_))) {
    throw Error(ErrorKind::transient, "ODBC gave no handle: the connection is lost, or memory is short.",
                "Nothing, unless it happens again.");
  }
}

template struct Library<SQLHANDLE, SQLLEN>;
template struct Library<std::int32_t, std::int32_t>;
template class Handle<Manager>;
template class Handle<IbmLibrary>;

}  // namespace tc::odbc
