#include "targets/lake/ids.h"

#include <format>
#include <regex>

#include "io/file.h"

namespace tc::lake {

std::string new_uuid() {
  const std::string hex = unique_name();
  return std::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(13, 3),
                     hex.substr(17, 3), hex.substr(20));
}

std::int64_t new_number() { return std::stoll(unique_name().substr(0, 15), nullptr, 16) + 1; }

std::string new_file_id(std::int64_t epoch) {
  return std::format("{:08x}-{:04x}-87c0{}", epoch >> 16, epoch & 0xFFFF, new_uuid().substr(18));
}

std::optional<std::int64_t> epoch_of_file(const std::string& name) {
  static const std::regex pattern("([0-9a-f]{8})-([0-9a-f]{4})-87c0-8[0-9a-f]{3}-[0-9a-f]{12}");
  std::smatch match;
  if (!std::regex_search(name, match, pattern)) return std::nullopt;
  return std::stoll(match.str(1) + match.str(2), nullptr, 16);
}

}  // namespace tc::lake
