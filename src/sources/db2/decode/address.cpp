#include "sources/db2/decode/address.h"

#include <format>

namespace tc::db2 {

std::string Lri::text() const { return std::format("{:016X}:{:016X}", lfs, lsn); }

}  // namespace tc::db2
