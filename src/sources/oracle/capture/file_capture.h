// The source without a server: changes only, from the first log on.
#pragma once

#include "connector/source.h"
#include "sources/oracle/options.h"

namespace tc::oracle {

[[nodiscard]] SourceReport check_files(const Options& options, const std::optional<PipelineState>& stored);
/// `options` must outlive it.
[[nodiscard]] std::unique_ptr<Capture> open_files(const Options& options, const PipelineState& state,
                                                  std::stop_token stop);
void list_files(const Options& options, LogSink& sink, const std::stop_token& stop);
[[nodiscard]] LogGauges gauge_files(const Options& options, const Checkpoint& checkpoint);
/// Throws if starting anew would leave out changes that the copies have.
void require_first_files(const Options& options, const Checkpoint& checkpoint);

}  // namespace tc::oracle
