#include "clients/odbc/drivers.h"

#include <dlfcn.h>
#include <link.h>

#include <array>

#include "clients/odbc/library.h"

namespace tc::odbc {

std::vector<std::string> registered_drivers() {
  const Handle environment(manager());
  std::vector<std::string> names;
  std::array<SQLCHAR, 256> name{};
  std::array<SQLCHAR, 1024> settings{};
  SQLSMALLINT length = 0;
  while (SQL_SUCCEEDED(manager().drivers(environment.get(), names.empty() ? SQL_FETCH_FIRST : SQL_FETCH_NEXT,
                                         name.data(), name.size(), &length, settings.data(), settings.size(),
                                         &length))) {
    names.emplace_back(reinterpret_cast<const char*>(name.data()));
  }
  return names;
}

std::string find_driver(const std::string& file) {
  for (const char* folder : {"", "/usr/lib/x86_64-linux-gnu/odbc/", "/usr/lib/aarch64-linux-gnu/odbc/",
                             "/usr/lib64/", "/usr/local/lib/"}) {
    // It stays loaded, as it is about to be used.
    void* driver = ::dlopen((folder + file).c_str(), RTLD_LAZY | RTLD_LOCAL);
    const link_map* map = nullptr;
    if (driver != nullptr && ::dlinfo(driver, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0)
      return map->l_name;
  }
  return {};
}

}  // namespace tc::odbc
