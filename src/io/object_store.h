#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/side_by_side.h"

namespace tc {

/// For small requests to a store, which mostly wait.
constexpr std::size_t kRequestsAtOnce = 8;

/// A large object on its way in. It appears whole and durable at `finish`, or not at all.
class Upload {
 public:
  virtual ~Upload() = default;
  virtual void write(std::string_view bytes) = 0;
  virtual void finish() = 0;
};

struct Object {
  std::string key;
  std::string_view bytes;
};

/// Objects under keys whose parts are joined by `/`. Each write is atomic, and durable when it returns.
/// After an error it may or may not have happened. Safe on any thread.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  /// How many of the smallest requests, such as `exists`, are worth a thread each.
  [[nodiscard]] virtual std::size_t requests_at_once() const { return 1; }

  /// Where an object is, for people.
  [[nodiscard]] virtual std::string url(const std::string& key) const = 0;
  /// Nothing if there is no such object.
  [[nodiscard]] virtual std::optional<std::string> get(const std::string& key) = 0;
  [[nodiscard]] virtual std::optional<std::uint64_t> size(const std::string& key) = 0;
  [[nodiscard]] bool exists(const std::string& key) { return size(key).has_value(); }
  /// Fills all of `into`.
  virtual void read(const std::string& key, std::uint64_t offset, std::span<char> into) = 0;
  /// The sorted names of what lies directly in `folder`, which ends in `/` or is empty. Folders end in `/`.
  [[nodiscard]] virtual std::vector<std::string> list(const std::string& folder) = 0;
  /// Removes what killed writers left of their objects in `folder`. `list` does that too.
  virtual void tidy(const std::string& /*folder*/) {}

  virtual void put(const std::string& key, std::string_view bytes) = 0;
  /// False if the key holds other bytes. So bytes that no one else would write tell whose write it was, even
  /// after a reply was lost.
  [[nodiscard]] virtual bool create(const std::string& key, std::string_view bytes) = 0;
  /// For a key that is new.
  [[nodiscard]] virtual std::unique_ptr<Upload> upload(const std::string& key) = 0;
  /// For small objects whose keys are new. They appear in any order.
  virtual void add_all(std::span<const Object> objects) {
    side_by_side(objects.size(), kRequestsAtOnce,
                 [&](std::size_t at) { put(objects[at].key, objects[at].bytes); });
  }
  /// Also for an object that is already gone, and for a folder that is empty.
  virtual void remove(const std::string& key) = 0;
};

}  // namespace tc
