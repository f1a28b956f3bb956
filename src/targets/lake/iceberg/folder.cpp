#include "targets/lake/iceberg/folder.h"

#include <format>

#include "model/bytes.h"

namespace tc::lake {
namespace {

constexpr std::size_t kLargestHeldBytes = 64 * kKiB;

/// Engines spell one place in several ways.
std::string_view without_scheme(std::string_view path) {
  for (const std::string_view scheme : {"file:", "abfss:", "abfs:"}) {
    if (path.starts_with(scheme)) path.remove_prefix(scheme.size());
  }
  while (path.starts_with('/')) path.remove_prefix(1);
  return path;
}

/// Only one pipeline at a time has a state folder, so one that is made again there inherits the claim.
std::string claim_of(const IcebergFolder& folder, const TableName& table) {
  return std::format("{} goes to {} for {}\n", quoted(table), folder.key, folder.options.state_folder());
}

}  // namespace

Error damaged_metadata(std::string_view url, std::string_view why) {
  return {ErrorKind::corrupt, std::format("{} cannot be read: {}.", url, why),
          "Restore it, or remove the table, from its catalog too, to have it copied again."};
}

std::string IcebergFolder::path_of(const std::string& name) const {
  if (!options.account) return "file://" + store.url(key + name);
  const azure::Account& account = *options.account;
  // A sovereign cloud has its own suffix. An emulator has none.
  const std::size_t service = account.endpoint.find(".blob.");
  const std::string suffix =
      service == std::string::npos ? "core.windows.net" : account.endpoint.substr(service + 6);
  return std::format("abfss://{}@{}.dfs.{}/{}{}", account.container, account.name,
                     suffix.substr(0, suffix.find_first_of(":/")), key, name);
}

std::string IcebergFolder::location() const {
  std::string path = path_of("");
  path.pop_back();
  return path;
}

std::optional<std::string> IcebergFolder::find_name(std::string_view path) const {
  const std::string own = path_of("");
  const std::string_view start = without_scheme(own);
  path = without_scheme(path);
  if (!path.starts_with(start) || path.contains("/../")) return std::nullopt;
  return std::string(path.substr(start.size()));
}

std::string IcebergFolder::name_of(std::string_view path) const {
  if (std::optional<std::string> name = find_name(path)) return std::move(*name);
  throw StrayFile(
      ErrorKind::corrupt, std::format("Iceberg metadata names {}, which is not in {}.", path, path_of("")),
      "An Iceberg table cannot be moved, and others must write it in its own folder. Undo that, or "
      "remove the table to have it copied again.");
}

std::string IcebergFolder::read(const std::string& name) const {
  if (held != nullptr && held->contains(name)) return held->at(name);
  if (std::optional<std::string> bytes = store.get(key + name)) return std::move(*bytes);
  throw MissingFile(
      ErrorKind::transient, std::format("{} is missing.", store.url(key + name)),
      "If this goes on, restore it, or remove the table, from its catalog too, to have it copied again.");
}

void IcebergFolder::write(const std::string& name, std::string_view bytes) const {
  const std::unique_ptr<Upload> upload = store.upload(key + name);
  upload->write(bytes);
  upload->finish();
}

void IcebergFolder::write_metadata(const std::string& name, std::string bytes) const {
  if (held == nullptr || bytes.size() > kLargestHeldBytes) return write(name, bytes);
  (*held)[name] = std::move(bytes);
}

void IcebergFolder::store_held() const {
  if (held == nullptr) return;
  std::vector<Object> objects;
  for (const auto& [name, bytes] : *held) objects.push_back({.key = key + name, .bytes = bytes});
  store.add_all(objects);
}

bool IcebergFolder::claim(const TableName& table) const {
  return store.create(key + kClaimFile, claim_of(*this, table));
}

bool IcebergFolder::is_claimed_against(const TableName& table) const {
  const std::optional<std::string> holder = store.get(key + kClaimFile);
  return holder && *holder != claim_of(*this, table);
}

void IcebergFolder::release(const TableName& table) const {
  if (store.get(key + kClaimFile) != claim_of(*this, table)) return;
  store.remove(key + kClaimFile);
  store.remove(key + "metadata/");
}

}  // namespace tc::lake
