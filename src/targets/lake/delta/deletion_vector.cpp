#include "targets/lake/delta/deletion_vector.h"

#include <zlib.h>

#include <format>
#include <nlohmann/json.hpp>

#include "io/file.h"
#include "model/bytes.h"
#include "model/value_text.h"

namespace tc::lake {
namespace {

constexpr std::string_view kZ85 =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
constexpr std::size_t kEncodedUuid = 20;
constexpr std::uint32_t kMagic = 1'681'511'377;

void require(bool holds) {
  if (holds) return;
  throw Error(ErrorKind::corrupt,
              "A deletion vector is damaged, or is of a kind that this release cannot read.",
              "Run `twincommit resync` for its table.");
}

std::string z85(std::string_view bytes) {
  std::string text;
  for (; !bytes.empty(); bytes.remove_prefix(4)) {
    const auto word = load_big_endian<std::uint32_t>(bytes.begin());
    for (std::uint32_t unit = 85 * 85 * 85 * 85; unit > 0; unit /= 85) text += kZ85[word / unit % 85];
  }
  return text;
}

std::string from_z85(std::string_view text) {
  require(text.size() % 5 == 0 && text.find_first_not_of(kZ85) == std::string_view::npos);
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(5)) {
    std::uint32_t word = 0;
    for (const char letter : text.substr(0, 5))
      word = (word * 85) + static_cast<std::uint32_t>(kZ85.find(letter));
    append_big_endian(bytes, word);
  }
  return bytes;
}

std::uint32_t checksum(std::string_view bytes) {
  return static_cast<std::uint32_t>(::crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

/// The magic number, then a 64-bit Roaring bitmap: a count of 32-bit ones, each after its upper half.
roaring::Roaring parse_payload(std::string_view payload) {
  require(payload.size() >= 12 && from_bytes<std::uint32_t>(payload) == kMagic);
  const auto bitmaps = from_bytes<std::uint64_t>(payload.substr(4));
  if (bitmaps == 0) return {};
  require(bitmaps == 1 && payload.size() > 16 && from_bytes<std::uint32_t>(payload.substr(12)) == 0);
  auto* bitmap = roaring::api::roaring_bitmap_portable_deserialize_safe(&payload[16], payload.size() - 16);
  require(bitmap != nullptr);
  roaring::Roaring rows(bitmap);
  require(roaring_bitmap_internal_validate(&rows.roaring, nullptr));
  return rows;
}

}  // namespace

std::string new_uuid() {
  const std::string hex = unique_name();
  return std::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(13, 3),
                     hex.substr(17, 3), hex.substr(20));
}

DeletionVectorFile::DeletionVectorFile() : bytes_("\1") { append_parsed(Kind::uuid, new_uuid(), uuid_); }

nlohmann::json DeletionVectorFile::add(roaring::Roaring rows) {
  rows.runOptimize();
  std::string payload;
  payload.append(bytes_of(kMagic)).append(bytes_of(std::uint64_t{1})).append(bytes_of(std::uint32_t{0}));
  const std::size_t start = payload.size();
  payload.resize(start + rows.getSizeInBytes());
  rows.write(&payload[start]);

  nlohmann::json descriptor{{"storageType", "u"},
                            {"pathOrInlineDv", z85(uuid_)},
                            {"offset", bytes_.size()},
                            {"sizeInBytes", payload.size()},
                            {"cardinality", rows.cardinality()}};
  append_big_endian(bytes_, static_cast<std::uint32_t>(payload.size()));
  bytes_ += payload;
  append_big_endian(bytes_, checksum(payload));
  return descriptor;
}

void DeletionVectorFile::write(ObjectStore& store, const std::string& folder) const {
  if (bytes_.size() == 1) return;
  const std::unique_ptr<Upload> upload = store.upload(folder + deletion_vector_path(z85(uuid_)));
  upload->write(bytes_);
  upload->finish();
}

std::string deletion_vector_path(std::string_view encoded) {
  require(encoded.size() >= kEncodedUuid);
  std::string path(encoded.substr(0, encoded.size() - kEncodedUuid));
  path += path.empty() ? "deletion_vector_" : "/deletion_vector_";
  append_uuid_text(from_z85(encoded.substr(encoded.size() - kEncodedUuid)), path);
  return path + ".bin";
}

roaring::Roaring read_deletion_vector(ObjectStore& store, const std::string& folder,
                                      const nlohmann::json& descriptor) {
  const std::string place = descriptor.at("pathOrInlineDv");
  const std::uint32_t size = descriptor.at("sizeInBytes");
  if (descriptor.at("storageType") == "i") return parse_payload(from_z85(place).substr(0, size));
  require(descriptor.at("storageType") == "u" && size < 1024 * kMiB);
  std::string framed(std::size_t{size} + 8, '\0');
  store.read(folder + deletion_vector_path(place), descriptor.value("offset", 1U), framed);
  const std::string_view payload = std::string_view(framed).substr(4, size);
  require(load_big_endian<std::uint32_t>(framed.data()) == size &&
          load_big_endian<std::uint32_t>(payload.end()) == checksum(payload));
  return parse_payload(payload);
}

}  // namespace tc::lake
