#pragma once

#include <cstdint>
#include <stop_token>

#include "io/process_mark.h"
#include "targets/lake/catalog_options.h"
#include "targets/lake/iceberg/catalog/thrift.h"

namespace tc::lake {

/// The metastore's exclusive lock on one table, which Iceberg's writers hold while they compare and replace
/// its metadata location.
class HiveLock {
 public:
  /// `client` and `options` must outlive it.
  HiveLock(thrift::Client& client, const CatalogOptions& options, CatalogName name);
  /// Unlocks, if that can be done quickly. Does so after a stop too.
  ~HiveLock();
  HiveLock(const HiveLock&) = delete;
  HiveLock& operator=(const HiveLock&) = delete;

  /// `is_guarded` promises a commit that names the location it replaces. Throws a transient error if others
  /// keep the lock for long.
  void acquire(bool is_guarded, const std::stop_token& stop);
  /// Sends a heartbeat. Throws if the lock is lost.
  void renew();

 private:
  /// Removes what instances of this program left behind. Returns who else is ahead, for people.
  std::string remove_strays();
  [[nodiscard]] bool is_stray(const thrift::Value& lock, Duration silence);
  [[nodiscard]] Error lost() const;

  thrift::Client& client_;
  const CatalogOptions& options_;
  CatalogName name_;
  /// Named in the lock, which is known to be stray once this has ended.
  ProcessMark mark_;
  std::int64_t id_ = 0;
};

}  // namespace tc::lake
