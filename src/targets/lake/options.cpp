#include "targets/lake/options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <array>
#include <format>
#include <utility>

#include "io/local_store.h"

namespace tc::lake {
namespace {

std::string path_part(std::string_view name) {
  std::string part;
  for (const char letter : name) {
    const auto code = static_cast<unsigned char>(letter);
    const bool is_plain = code >= 128 || absl::ascii_isalnum(code) || letter == '_' || letter == '-';
    part += is_plain ? std::string(1, letter) : std::format("~{:02X}", code);
  }
  return part;
}

}  // namespace

std::string Options::table_folder(const TableName& table) const {
  return absl::StrReplaceAll(path,
                             {{"{schema}", path_part(table.schema)}, {"{table}", path_part(table.table)}}) +
         '/';
}

std::string Options::shared_folder() const { return path.substr(0, path.rfind('/', path.find('{')) + 1); }

std::string Options::state_folder() const {
  return std::format("{}_twincommit/{}/", shared_folder(), pipeline);
}

std::string Options::layout() const {
  constexpr std::array kCompatibilities{"", ", compatibility: fabric", ", compatibility: synapse"};
  constexpr std::array kFormats{"delta", "iceberg", "parquet"};
  std::string text = std::format("format: {}, mode: {}, path: {}{}", kFormats.at(std::to_underlying(format)),
                                 mode == Mode::merge ? "merge" : "append", path,
                                 kCompatibilities.at(std::to_underlying(compatibility)));
  if (catalog.type == CatalogType::none) return text;
  return text + std::format(", catalog: {{type: {}, namespace: {}}}",
                            catalog.type == CatalogType::rest ? "rest" : "hive", catalog.name_space);
}

std::unique_ptr<ObjectStore> Options::open_store(const std::stop_token& stop) const {
  return account ? azure::make_blob_store(*account, stop) : make_local_store(root);
}

}  // namespace tc::lake
