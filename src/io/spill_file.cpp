#include "io/spill_file.h"

#include <fcntl.h>

namespace tc {
namespace {

std::filesystem::path made(const std::filesystem::path& directory) {
  std::error_code code;
  std::filesystem::create_directories(directory, code);
  if (code) throw file_error("create", directory, code.value(), kSpillFix);
  return directory;
}

}  // namespace

SpillFile::SpillFile(const std::filesystem::path& directory, const std::string& name)
    : File(made(directory) / name, O_RDWR | O_CREAT | O_EXCL, 0600, kSpillFix) {
  ::unlink((directory / name).c_str());
}

}  // namespace tc
