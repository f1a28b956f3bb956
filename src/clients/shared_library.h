// A client library that is loaded when it is first needed, so that other sources run without it.
#pragma once

#include <dlfcn.h>

#include <format>
#include <stdexcept>
#include <string>
#include <utility>

namespace tc {

/// Never closed: clients leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// `what()` is a clause that names the file.
  class Unusable : public std::runtime_error {
   public:
    using std::runtime_error::runtime_error;
  };

  /// `name` is a path, or a name for the loader to search for.
  explicit SharedLibrary(std::string name)
      : name_(std::move(name)), file_(::dlopen(name_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    if (file_ == nullptr) throw Unusable(::dlerror());
  }

  template <class Function>
  void find(Function& function, const char* symbol) const {
    function = reinterpret_cast<Function>(::dlsym(file_, symbol));
    if (function == nullptr) throw Unusable(std::format("{} lacks {}", name_, symbol));
  }

 private:
  std::string name_;
  void* file_;
};

}  // namespace tc
