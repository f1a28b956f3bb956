#pragma once

#include <memory>

#include "clients/postgres/pool.h"
#include "connector/target.h"
#include "targets/postgres/options.h"

namespace tc::pgtarget {

struct ServerTraits {
  std::size_t most_locks = 0;
  /// For the large values of new tables. With pglz, most of the time of loading those goes on compression.
  bool uses_lz4 = false;
  /// pg::kDatabaseIdentity
  std::string identity;
};

/// `lease` holds the pipeline's owner lock. `sessions` gives those of `open_session`, and is cleared at the
/// end. It and `options` must outlive the result.
[[nodiscard]] std::unique_ptr<Writer> make_writer(const Options& options, pg::Pool& sessions,
                                                  std::unique_ptr<pg::Connection> lease, ServerTraits server,
                                                  std::stop_token stop);

}  // namespace tc::pgtarget
