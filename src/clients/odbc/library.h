// The functions of ODBC, from unixODBC or from IBM's client. Either is loaded when it is first needed, so
// that other sources run without it.
#pragma once

#include <sql.h>
#include <sqlext.h>

#include <cstdint>
#include <type_traits>

#include "clients/shared_library.h"

namespace tc::odbc {

/// The wide functions, as the narrow ones take text in whatever encoding each driver assumes.
template <class HandleType, class LengthType>
struct Library {
  using Raw = HandleType;
  using Length = LengthType;
  using Size = std::make_unsigned_t<Length>;
  using Short = SQLSMALLINT;
  using Number = SQLUSMALLINT;

  /// Throws SharedLibrary::Unusable.
  explicit Library(const SharedLibrary& file);

  SQLRETURN (*allocate)(Short type, Raw parent, Raw* handle){};
  SQLRETURN (*bind_column)(Raw, Number column, Short type, void* values, Length size, Length* lengths){};
  SQLRETURN (*cancel)(Raw){};
  SQLRETURN (*connect)(Raw, void* window, SQLWCHAR* settings, Short, SQLWCHAR*, Short, Short*,
                       Number prompt){};
  SQLRETURN (*connect_named)(Raw, SQLWCHAR* name, Short, SQLWCHAR* user, Short, SQLWCHAR* password, Short){};
  SQLRETURN (*count_columns)(Raw, Short* count){};
  SQLRETURN (*describe_column)(Raw, Number, SQLWCHAR*, Short, Short*, Short* type, Size*, Short*, Short*){};
  SQLRETURN (*diagnostic)(Short, Raw, Short, SQLWCHAR* state, SQLINTEGER*, SQLWCHAR* message, Short,
                          Short*){};
  SQLRETURN (*disconnect)(Raw){};
  SQLRETURN (*end_transaction)(Short type, Raw, Short outcome){};
  SQLRETURN (*execute)(Raw, SQLWCHAR* sql, SQLINTEGER){};
  SQLRETURN (*fetch)(Raw){};
  SQLRETURN (*free_handle)(Short type, Raw){};
  SQLRETURN (*free_statement)(Raw, Number what){};
  SQLRETURN (*get_data)(Raw, Number column, Short type, void* value, Length size, Length* length){};
  SQLRETURN (*info)(Raw, Number name, void* value, Short size, Short*){};
  SQLRETURN (*more_results)(Raw){};
  SQLRETURN (*set_connection)(Raw, SQLINTEGER name, void* value, SQLINTEGER){};
  SQLRETURN (*set_environment)(Raw, SQLINTEGER name, void* value, SQLINTEGER){};
  SQLRETURN (*set_statement)(Raw, SQLINTEGER name, void* value, SQLINTEGER){};
};

/// IBM's libdb2 has kept handles and lengths at 32 bits.
using IbmLibrary = Library<std::int32_t, std::int32_t>;

struct Manager : Library<SQLHANDLE, SQLLEN> {
  explicit Manager(const SharedLibrary& file) : Library(file) { file.find(drivers, "SQLDrivers"); }

  decltype(&SQLDrivers) drivers = nullptr;
};

/// unixODBC. Throws an Error that says what to install.
[[nodiscard]] const Manager& manager();

/// A number as the value of an attribute.
[[nodiscard]] SQLPOINTER attribute(SQLULEN number);

template <class Functions>
class Handle {
 public:
  /// An environment.
  explicit Handle(const Functions& library);
  Handle(SQLSMALLINT type, const Handle& parent);
  ~Handle() { library_.free_handle(type_, handle_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  [[nodiscard]] SQLSMALLINT type() const { return type_; }
  [[nodiscard]] Functions::Raw get() const { return handle_; }

 private:
  const Functions& library_;
  SQLSMALLINT type_;
  Functions::Raw handle_{};
};

}  // namespace tc::odbc
