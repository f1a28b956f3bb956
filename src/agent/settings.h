#pragma once

#include <filesystem>
#include <string>

#include "connector/table_filter.h"
#include "io/clock.h"
#include "model/bytes.h"

namespace tc {

struct BatchLimits {
  std::size_t max_rows = 200'000;
  Duration flush_interval = 200ms;
  std::size_t max_txn_memory_bytes = 64 * kMiB;
  /// Not for a lake, where each commit leaves files behind.
  bool closes_when_caught_up = true;
};

struct Settings {
  std::string pipeline;
  TableFilter tables;
  BatchLimits batch;
  std::size_t snapshot_workers = 4;
  /// The target is a log of changes, so a table cannot skip some and be mended by a copy.
  bool keeps_history = false;
  /// Not /tmp, which is often in memory.
  std::filesystem::path spill_dir = "/var/tmp";
};

}  // namespace tc
