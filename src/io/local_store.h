#pragma once

#include <filesystem>
#include <memory>

#include "io/object_store.h"

namespace tc {

/// Files under `root`, which is made when first written. Writes are durable through a power cut.
[[nodiscard]] std::unique_ptr<ObjectStore> make_local_store(const std::filesystem::path& root);

}  // namespace tc
